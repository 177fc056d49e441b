"""The package's logger. The command line prints its records, and shows those of `report_progress` as a bar."""

import logging

log = logging.getLogger("tallyvec")


def report_progress(step: str, completed: int, total: int) -> None:
    """Log that `completed` of the `total` units of `step` are finished. The step ends when the two are equal."""
    log.debug("%s: %d of %d", step, completed, total, extra={"progress": (step, completed, total)})
