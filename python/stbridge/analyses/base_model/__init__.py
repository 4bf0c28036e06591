"""The base classes of the trained models and of their parameters."""
