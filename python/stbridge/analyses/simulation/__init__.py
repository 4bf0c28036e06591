"""Simulated tissues with a known ground truth."""
