"""Domain methods compared over seeds and samples."""
