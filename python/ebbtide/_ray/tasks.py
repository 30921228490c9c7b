"""What Ray's workers do. Each task depends on its arguments alone, so Ray may repeat it."""

import os
import pickle
from collections.abc import Callable
from contextlib import chdir, nullcontext
from typing import Any, NamedTuple

import ray

from ebbtide import _core
from ebbtide._execution import Output


class Job(NamedTuple):
    stream: bytes
    folder: str  # the caller's, from which relative paths start
    skips_bad_rows: bool
    wants_late: bool
    wants_rejected: bool


class Split(NamedTuple):
    source: int
    number: int
    is_last: bool
    sections: bytes
    types: bytes | None


class Reading(NamedTuple):
    """What the caller learns of a split."""

    reach: int
    columns: bytes
    rows: int
    shuffled: int
    report: bytes


def run(task: Callable[..., Any], job: Job, *arguments: Any) -> Any:
    with chdir(job.folder) if os.path.isdir(job.folder) else nullcontext():
        return task(job, _core.Worker(pickle.loads(job.stream)._plan, job.skips_bad_rows), *arguments)


def survey(job: Job, worker: _core.Worker, source: int) -> bytes:
    return worker.survey(source)


def probe(job: Job, worker: _core.Worker, split: Split) -> int | None:
    return worker.probe(split)


def read(
    job: Job, worker: _core.Worker, split: Split, watermark: int, lanes: int
) -> tuple[Reading | bytes | None, ...]:
    """A reading, then a parcel for each lane. All are `None` if the source's types need a survey."""
    if (outcome := worker.read(split, watermark, lanes)) is None:
        return (None,) * (1 + lanes)
    reach, columns, parcels = outcome
    return Reading(reach, columns, worker.counts()[0], sum(map(len, parcels)), _report(job, worker)), *parcels


def fire(job: Job, worker: _core.Worker, columns: list[bytes], source: int, parcels: list[Any]) -> tuple[bytes, Any]:
    """A report, and what one lane fires for each split. Only one parcel is fetched at a time."""
    worker.learn(columns)
    fired = [worker.fire(source, ray.get(parcel)) for parcel in parcels]
    return _report(job, worker), fired


def finish(
    job: Job,
    worker: _core.Worker,
    columns: list[bytes],
    inputs: list[list[Any]],
    create: Callable[[], Output] | None,
) -> bytes:
    """Run the rest of the job into an output, or else into the report.

    `inputs` has, for each source, what each lane fired if it has a window, and otherwise its parcels.
    """
    worker.learn(columns)
    splits = [
        zip(*ray.get(refs), strict=True) if keyed else ((ray.get(ref),) for ref in refs)
        for refs, (_, keyed) in zip(inputs, worker.fronts(), strict=True)
    ]
    waiting, output = dict(enumerate(splits)), None
    try:
        while waiting:
            source = worker.furthest_behind(list(waiting))
            if (lanes := next(waiting[source], None)) is None:
                del waiting[source]
                continue
            worker.carry_on(source, lanes)
            if create and len(rows := worker.take_rows()):
                output = output or create()
                output.write(rows)
        if output:
            output.finish(worker.empty_table())
    finally:
        if output:
            output.abandon()
    return _report(job, worker)


def _report(job: Job, worker: _core.Worker) -> bytes:
    return worker.report(job.wants_late, job.wants_rejected)
