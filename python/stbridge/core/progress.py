"""Progress on a terminal."""

import threading

from tqdm import tqdm


class Progress(tqdm):
    """tqdm's own lock is a semaphore, which starts a helper process and leaks when R quits."""


Progress.set_lock(threading.RLock())
