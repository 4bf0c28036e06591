"""The public functions on AnnData."""
