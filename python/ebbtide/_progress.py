"""The progress bar of a long run."""

import sys
from importlib.util import find_spec

from ebbtide._errors import optional
from ebbtide._notebook import in_notebook


def is_watched() -> bool:
    """Whether there is someone to see a bar, and a library to draw it."""
    return (in_notebook() or (sys.stderr is not None and sys.stderr.isatty())) and find_spec("tqdm") is not None


class Bar:
    """Counts rows. Where the share of the input that they make up is known, it also shows the time left."""

    def __init__(self, rows: int) -> None:
        bar = optional("tqdm", "progress").tqdm
        # Without its monitor thread, tqdm leaves nothing running behind it.
        unmonitored = type("Bar", (bar,), {"monitor_interval": 0})
        self._bar = unmonitored(initial=rows, unit=" rows", unit_scale=True, leave=False, miniters=0)

    def show(self, rows: int, share: float | None) -> None:
        self._bar.total = max(rows, round(rows / share)) if share else None
        self._bar.update(rows - self._bar.n)

    def close(self) -> None:
        self._bar.close()
