"""Spatially variable genes."""
