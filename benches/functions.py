"""Time Python window functions in ebbtide and in Bytewax, and compare their answers.

    python benches/functions.py [--bytewax PYTHON] [--rows N]

Bytewax 0.21 needs Python 3.12, so PYTHON is the interpreter of another environment that has it; this file is run there
too. Both engines get the same list of dicts and the same functions, and give a list. The exit status is 1 if an answer
differs or ebbtide is under the goal.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

GOAL = 5
START = datetime(2025, 1, 1, tzinfo=UTC)
SIZE, EVERY, GAP = timedelta(seconds=10), timedelta(seconds=2), timedelta(milliseconds=250, microseconds=500)
JOBS = ["reduce", "aggregate", "aggregate_sliding", "aggregate_session", "apply", "process"]

type Row = dict[str, Any]


def make_rows(count: int) -> list[Row]:
    """A row every millisecond, for one of 100 users."""
    rng = random.Random(1)
    return [
        {"time": START + timedelta(milliseconds=at), "uid": f"u{rng.randrange(100)}", "money": rng.randrange(400) / 4}
        for at in range(count)
    ]


def larger(a: Row, b: Row) -> Row:
    return a if a["money"] >= b["money"] else b


class Mean:
    def create(self) -> tuple[float, int]:
        return 0.0, 0

    def add(self, held: tuple[float, int], row: Row) -> tuple[float, int]:
        return held[0] + row["money"], held[1] + 1

    def merge(self, a: tuple[float, int], b: tuple[float, int]) -> tuple[float, int]:
        return a[0] + b[0], a[1] + b[1]

    def result(self, held: tuple[float, int]) -> float:
        return held[0] / held[1]


def median(rows: list[Row]) -> float:
    return float(statistics.median(row["money"] for row in rows))


def top_three(rows: list[Row]) -> list[float]:
    return sorted((row["money"] for row in rows), reverse=True)[:3]


def in_ebbtide(job: str, rows: list[Row]) -> list[float]:
    import ebbtide as et

    window = {"aggregate_sliding": et.sliding(SIZE, every=EVERY), "aggregate_session": et.session(GAP)}.get(job, SIZE)
    windows = et.stream(rows).with_event_time("time", delay=0).key_by("uid").window(window)
    match job:
        case "reduce":
            return [row["money"] for row in windows.reduce(larger).collect()]
        case "apply":
            results = windows.apply(lambda key, window, rows: median(rows))
        case "process":
            results = windows.process(lambda key, context, rows: top_three(rows))
        case _:
            results = windows.aggregate(Mean())
    return [row["value"] for row in results.collect()]


def in_bytewax(job: str, rows: list[Row]) -> list[float]:
    import bytewax.operators as op
    import bytewax.operators.windowing as win
    from bytewax.dataflow import Dataflow
    from bytewax.testing import TestingSink, TestingSource, run_main

    flow, mean = Dataflow(job), Mean()
    keyed = op.key_on("key", op.input("rows", flow, TestingSource(rows, batch_size=10_000)), lambda row: row["uid"])
    # A clock that stands still, so that only the rows move the watermark.
    clock = win.EventClock(lambda row: row["time"], timedelta(0), lambda: START, lambda _: None)
    window = {
        "aggregate_sliding": win.SlidingWindower(SIZE, EVERY, START),
        "aggregate_session": win.SessionWindower(GAP),
    }.get(job, win.TumblingWindower(SIZE, START))
    match job:
        case "reduce":
            winners = win.reduce_window("window", keyed, clock, window, larger).down
            results = op.map("result", winners, lambda item: item[1][1]["money"])
        case "apply" | "process":
            lists = win.collect_window("window", keyed, clock, window, ordered=False).down
            function = top_three if job == "process" else lambda rows: [median(rows)]
            results = op.flat_map("result", lists, lambda item: function(item[1][1]))
        case _:
            folded = win.fold_window("window", keyed, clock, window, mean.create, mean.add, mean.merge, ordered=False)
            results = op.map("result", folded.down, lambda item: mean.result(item[1][1]))
    values: list[float] = []
    op.output("out", results, TestingSink(values))
    run_main(flow)
    return values


def measure(engine: Callable[[str, list[Row]], list[float]], count: int) -> dict[str, list[Any]]:
    """For each job, the best of three times and a digest of the answer."""
    rows, measured = make_rows(count), {}
    for job in JOBS:
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            values = engine(job, rows)
            seconds.append(time.perf_counter() - started)
        measured[job] = [min(seconds), [len(values), round(sum(sorted(values)), 3)]]
    return measured


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--bytewax", metavar="PYTHON")
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--as-bytewax", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_bytewax:
        print(json.dumps(measure(in_bytewax, args.rows)))
        return 0
    command = [args.bytewax, __file__, "--as-bytewax", "--rows", str(args.rows)]
    peer, passed = json.loads(subprocess.check_output(command)) if args.bytewax else {}, True
    for job, (seconds, answer) in measure(in_ebbtide, args.rows).items():
        line = f"{job:18} ebbtide {seconds * 1000:7.1f} ms"
        if peer:
            ratio, same = peer[job][0] / seconds, peer[job][1] == answer
            line += f"   Bytewax {peer[job][0] * 1000:7.1f} ms   {ratio:5.1f}x{'' if same else '   ANSWERS DIFFER'}"
            passed &= same and ratio >= GOAL
        print(line)
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
