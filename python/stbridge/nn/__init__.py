"""What the torch models share: training, batching, sparse products and serialization."""

from ..core.fork import install_fork_handler
from .blas_binding import import_torch

import_torch()
install_fork_handler()
