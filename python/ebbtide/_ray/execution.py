"""`collect` and the writers, with `engine="ray"`."""

import errno
import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from ebbtide import _core
from ebbtide._execution import Execution, Output
from ebbtide._ray.run import ClusterRun
from ebbtide._status import Stats
from ebbtide._types import RunOptions

__tracebackhide__ = True


def on_ray(stream: Any, options: RunOptions, create: Callable[[int], Output] | None = None) -> Execution:
    start = partial(ClusterRun, stream, options.get("threads"), options.get("on_bad_row", "raise"), create)
    return Execution(stream._plan, options, collecting=True, start=start)


def write_parts(stream: Any, options: RunOptions, path: str, format: _core.FileFormat) -> Stats:
    """The workers write their parts to a hidden folder, which takes the name `path` once all have succeeded."""
    target = Path(path).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(errno.EEXIST, "Ray's workers write a folder of part files; name a new or empty one", path)
    draft = target.with_name(f".{target.name}.{uuid4().hex}")
    create = partial(_part, draft, format)
    execution = on_ray(stream, options, create)
    draft.mkdir()
    try:
        stats = execution.drain()
        if not stats.rows_out:
            create(0).finish(execution.empty_table())
        for unfinished in draft.glob(".*"):  # left by a worker that was lost
            unfinished.unlink()
        os.replace(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return stats


def _part(folder: Path, format: _core.FileFormat, number: int) -> Output:
    return _core.Output(str(folder / f"part-{number:010}.{format.extension}"), format, False, 1)
