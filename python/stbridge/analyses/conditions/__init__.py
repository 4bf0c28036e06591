"""Comparisons between conditions, with patients or animals as the replicates."""
