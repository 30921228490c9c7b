"""A stream, and the steps that make one stream from another."""

from ebbtide import _core


class Stream:
    """A lazy, immutable description of rows. It runs afresh each time it is asked for results."""

    __slots__ = ("_plan",)

    def __init__(self, plan: _core.Plan) -> None:
        self._plan = plan
