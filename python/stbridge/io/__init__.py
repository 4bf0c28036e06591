"""File readers. Each format is a module that is listed in `reader.FORMATS`."""

from .reader import read

__all__ = ["read"]
