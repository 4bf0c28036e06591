"""Notes: what an analysis chose or excluded. R shows them as messages, not as warnings."""

import logging


def log_note(message: str) -> None:
    logging.getLogger("stbridge").warning("%s", message, extra={"is_note": True})
