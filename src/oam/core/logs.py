"""Logging for the commands that run for long."""

import logging


def log_to_stderr(level: str) -> None:
    """Other libraries log only their errors: at lower levels they print URLs and headers."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.ERROR)
    logging.getLogger("oam").setLevel(level.upper())
    logging.getLogger("oam.llama").setLevel(logging.ERROR)
