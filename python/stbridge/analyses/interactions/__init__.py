"""Ligand-receptor colocalization."""
