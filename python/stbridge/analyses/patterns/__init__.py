"""Clusters of genes with the same spatial pattern."""
