"""Reproducible runs of the randomized algorithms of igraph."""

import random
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def seed_igraph(seed: int) -> Iterator[None]:
    """Give igraph a private random number generator for the duration of the block."""
    import igraph

    igraph.set_random_number_generator(random.Random(seed))
    try:
        yield
    finally:
        igraph.set_random_number_generator(random)  # igraph's default
