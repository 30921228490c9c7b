"""Schedules the tasks of one run. Only reports, and the results of `collect`, come to this process."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from functools import cache, partial
from itertools import accumulate, islice, starmap
from typing import Any

import ray
from ray import cloudpickle

from ebbtide import _core
from ebbtide._errors import Error, PlanError
from ebbtide._execution import Output
from ebbtide._ray import tasks

__tracebackhide__ = True

_NO_WATERMARK = -(2**63)
_SPLITS_PER_CORE = 4
_task = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(tasks.run)

type Steps[T] = Generator[_core.Burst, None, T]


class ClusterRun:
    """Has the calls of `_core.Run` that an `Execution` makes. `create` makes the output for a numbered part."""

    live = False

    def __init__(
        self, stream: Any, cores: int | None, on_bad_row: object, create: Callable[[int], Output] | None
    ) -> None:
        skips, keeps = on_bad_row != "raise", create is None
        self._worker = _core.Worker(stream._plan, skips)
        if not ray.is_initialized():
            raise PlanError(
                'engine="ray" uses your Ray cluster and never starts one; first call ray.init(address="auto") on '
                'one of its nodes, or ray.init("ray://HOST:10001") from elsewhere'
            )
        try:
            sent, _ = cloudpickle.dumps(stream), cloudpickle.dumps(create)
        except Exception as error:
            raise PlanError(
                f"the job cannot be sent to Ray's workers ({error}); its functions and data must be picklable"
            ) from None
        self._job = ray.put(tasks.Job(sent, os.getcwd(), skips, keeps, keeps or callable(on_bad_row)))
        self._cores = cores or max(1, int(ray.cluster_resources().get("CPU", 1)))
        self._create = create
        self._nothing = self._worker.report(False, False)
        self._rows, self._share = 0, 0.0
        self._steps = self._run()
        self.bytes_shuffled = 0

    def advance(self) -> _core.Burst | None:
        return next(self._steps, None)

    def counts(self) -> tuple[int, int, int, int]:
        rows_in, late, rejected, out = self._worker.counts()
        return max(rows_in, self._rows), late, rejected, out

    def progress(self) -> float:
        return self._share

    def empty_table(self) -> _core.Table:
        return self._worker.empty_table()

    def close(self) -> None:
        self._steps.close()

    def _run(self) -> Steps[None]:
        columns: list[bytes] = []
        inputs = []
        for source, (timed, keyed) in enumerate(self._worker.fronts()):
            lanes = self._cores if keyed else 1
            found = yield from self._read(source, timed, lanes, None)
            while found is None:
                types = self._get(self._start(tasks.survey, source))
                found = yield from self._read(source, timed, lanes, types)
            readings, parcels = found
            self.bytes_shuffled += sum(reading.shuffled for reading in readings)
            yield from (self._worker.accept(reading.report) for reading in readings)
            columns += {reading.columns: None for reading in readings}
            by_lane = [list(lane) for lane in zip(*parcels, strict=True)]
            fired = [self._start(tasks.fire, columns, source, lane, gives=2) for lane in by_lane if keyed]
            yield from (self._worker.accept(self._get(report)) for report, _ in fired)
            inputs.append([results for _, results in fired] or by_lane[0])
        create = self._create
        shares = [[[ref]] for ref in inputs[0]] if create and self._worker.is_separable() else [inputs]
        ends = (self._start(tasks.finish, columns, it, create and partial(create, n)) for n, it in enumerate(shares))
        yield from (self._worker.accept(self._get(report)) for report in self._ahead(ends))

    def _read(
        self, source: int, timed: bool, lanes: int, types: bytes | None
    ) -> Steps[tuple[list[tasks.Reading], list[list[Any]]] | None]:
        """Each split's reading and parcels, or `None` if the source's types need a survey.

        A split starts at the highest watermark that those before it reach. That is guessed from their last sections,
        so the input is mostly read once. A split whose guess proves wrong is read again.
        """
        sections = self._worker.splits(source, _SPLITS_PER_CORE * self._cores)
        splits = [tasks.Split(source, n, n + 1 == len(sections), each, types) for n, each in enumerate(sections)]
        probes = self._ahead(self._start(tasks.probe, split) for split in splits[:-1] if timed)
        reaches = [self._get(probe) for probe in probes] or [_NO_WATERMARK] * (len(splits) - 1)
        if None in reaches:
            return None

        @cache
        def read(number: int, watermark: int) -> Any:
            return self._start(tasks.read, splits[number], watermark, lanes, gives=1 + lanes)

        for _ in ("guessed", "known"):
            starts = accumulate(reaches[: len(splits) - 1], max, initial=_NO_WATERMARK)
            readings, parcels, rows = [], [], self._worker.counts()[0]
            for first, *others in self._ahead(starmap(read, enumerate(starts))):
                if (reading := self._get(first)) is None:
                    return None
                readings.append(reading)
                parcels.append(others)
                rows += reading.rows
                self._rows, self._share = rows, len(readings) / len(splits)
                yield self._worker.accept(self._nothing)
            reaches = [reading.reach for reading in readings]
        return readings, parcels

    def _start(self, task: Callable[..., object], *arguments: object, gives: int = 1) -> Any:
        return _task.options(name=f"ebbtide.{task.__name__}", num_returns=gives).remote(task, self._job, *arguments)

    def _ahead(self, starts: Iterator[Any]) -> Iterator[Any]:
        """Start tasks only a little ahead of the one awaited, so that few are left to run out if the job stops.

        They are not cancelled: `ray.cancel` can abort this process when it meets a task that is just ending.
        """
        started = deque(islice(starts, _SPLITS_PER_CORE * self._cores))
        while started:
            yield started.popleft()
            started.extend(islice(starts, 1))

    def _get(self, ref: Any) -> Any:
        try:
            return ray.get(ref)
        except ray.exceptions.RayTaskError as failure:
            cause = failure.cause
            if not isinstance(cause, Error | OSError):
                cause.add_note(f"On a Ray worker: {failure}")
        raise cause
