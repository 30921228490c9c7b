"""Event-time windows for Python, on a Rust core.

Start a `Stream` with `stream`, `sql` or a `read_` function. Group it with `key_by` and `window`, aggregate, and run it
with `collect`, `print`, a loop or `start`. `Driver` steps it through time in a test.

The examples throughout this package share these names:

>>> from datetime import datetime
>>> import ebbtide as et
>>> orders = [
...     {"time": datetime(2025, 1, 1, 9, 0, 1), "uid": "ann", "money": 5.0},
...     {"time": datetime(2025, 1, 1, 9, 0, 3), "uid": "bob", "money": 3.0},
...     {"time": datetime(2025, 1, 1, 9, 0, 7), "uid": "ann", "money": 2.0},
...     {"time": datetime(2025, 1, 1, 9, 0, 12), "uid": "ann", "money": 4.0},
...     {"time": datetime(2025, 1, 1, 9, 0, 18), "uid": "bob", "money": 6.0},
... ]
>>> by_minute = et.stream(orders).window_all("1m")
"""

import sys
from typing import TYPE_CHECKING

from ebbtide import _advice, evictors, triggers
from ebbtide._aggregates import (
    collect_list,
    count,
    count_distinct,
    first,
    last,
    max,
    mean,
    min,
    quantile,
    std,
    sum,
    var,
)
from ebbtide._core import Aggregate, Assigner, TriggerContext, __version__
from ebbtide._driver import Driver
from ebbtide._errors import CheckpointError, DataError, Error, InputWarning, LateRowsWarning, PlanError, SqlError
from ebbtide._functions import Context, Window
from ebbtide._grouped import KeyedStream, WindowedStream
from ebbtide._job import Job
from ebbtide._lateness import Lateness
from ebbtide._result import Result
from ebbtide._schema import Schema
from ebbtide._sources import read_csv, read_jsonl, read_kafka, read_parquet, read_socket, stream
from ebbtide._sql import sql
from ebbtide._status import Stats, Status
from ebbtide._stream import Stream
from ebbtide._types import Duration, Row
from ebbtide._windows import cumulating, global_window, session, sliding, tumbling
from ebbtide.triggers import Trigger, Verdict

__all__ = [
    "Aggregate",
    "Assigner",
    "CheckpointError",
    "Context",
    "DataError",
    "Driver",
    "Duration",
    "Error",
    "InputWarning",
    "Job",
    "KeyedStream",
    "LateRowsWarning",
    "Lateness",
    "PlanError",
    "Result",
    "Row",
    "Schema",
    "SqlError",
    "Stats",
    "Status",
    "Stream",
    "Trigger",
    "TriggerContext",
    "Verdict",
    "Window",
    "WindowedStream",
    "__version__",
    "collect_list",
    "count",
    "count_distinct",
    "cumulating",
    "evictors",
    "first",
    "global_window",
    "last",
    "max",
    "mean",
    "min",
    "quantile",
    "read_csv",
    "read_jsonl",
    "read_kafka",
    "read_parquet",
    "read_socket",
    "session",
    "sliding",
    "sql",
    "std",
    "stream",
    "sum",
    "triggers",
    "tumbling",
    "var",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise _advice.missing(sys.modules[__name__], "ebbtide", name, _advice.PACKAGE.get(name))
