"""Calls from Python to R. This is the only package that imports rpy2."""

from ..core.fork import install_fork_handler

install_fork_handler()
