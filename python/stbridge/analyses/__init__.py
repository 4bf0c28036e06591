"""One entry per analysis: check the options, run the methods, name the results."""
