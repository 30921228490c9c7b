"""What ebbtide asks of IPython, when that is what it runs in."""

import sys
from collections.abc import Callable

type Bundle = dict[str, str]


def in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def show(bundle: Bundle) -> Callable[[Bundle], None]:
    """Display text by MIME type, and give a function that replaces it in place."""
    handle = sys.modules["IPython"].display.display(bundle, raw=True, display_id=True)

    def update(newer: Bundle) -> None:
        nonlocal bundle
        if newer != bundle:
            bundle = newer
            handle.update(bundle, raw=True)

    return update
