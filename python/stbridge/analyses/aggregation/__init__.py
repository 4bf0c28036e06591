"""Composition tables and pseudobulk sums."""
