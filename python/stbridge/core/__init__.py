"""Validated datasets, blocks of counts, spatial graphs, results and parallel execution."""
