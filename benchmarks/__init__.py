"""Accuracy and speed compared with peer packages. Run with `make bench`."""
