"""Regions learned from labeled spots."""
