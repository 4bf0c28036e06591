"""Spatial domains."""
