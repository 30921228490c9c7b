"""Streams are pickled as the calls that made them, which another process makes again."""

import copyreg
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from ebbtide import _core

__tracebackhide__ = True


def recorded[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Have what `function` gives remember the call."""

    @wraps(function)
    def call(*args: P.args, **keywords: P.kwargs) -> R:
        made: Any = function(*args, **keywords)
        made._recipe = (call, args, keywords)
        return made  # type: ignore[no-any-return]

    return call


def recipe_of(made: Any) -> tuple[Callable[[], object], tuple[()]]:
    """A `__reduce__` for what a recorded function gave."""
    try:
        function, args, keywords = made._recipe
    except AttributeError:
        raise TypeError("a stream that reads a socket, Kafka or a Driver cannot be pickled") from None
    return partial(function, *args, **keywords), ()


for _kind in (_core.Aggregate, _core.Assigner, _core.EvictorRule, _core.TriggerRule):
    copyreg.pickle(_kind, recipe_of)
