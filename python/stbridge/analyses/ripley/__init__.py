"""Ripley's curves of highly expressing spots."""
