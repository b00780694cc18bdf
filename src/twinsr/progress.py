"""Progress bars that stay silent when twinsr is used as a library."""

import logging


def progress_hidden() -> bool | None:
    """tqdm's `disable`: bars show on a terminal, and only where our log is shown too."""
    return None if logging.getLogger("twinsr").isEnabledFor(logging.INFO) else True
