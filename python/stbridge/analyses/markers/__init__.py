"""Marker genes of groups of spots."""
