"""VISGP: a sparse variational Gaussian process per gene."""
