"""Neighborhoods: colocalization of cell types, and gradients with distance from a group."""
