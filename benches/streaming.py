"""Time the race's `tumble` job in ebbtide, Flink and Bytewax, and compare their answers.

    pip install --no-deps --target DIR apache-flink-libraries
    python benches/streaming.py [--flink DIR/pyflink/lib] [--bytewax PYTHON] [--rows N]

Every engine starts with its input in memory and is credited with its best run. Flink needs a JDK; it runs at
parallelism 2, and the faster of its two APIs counts. Bytewax 0.21 needs Python 3.12, so PYTHON is the interpreter of
another environment that has it; this file is run there too. Bytewax has one worker, and is raced on a tenth of the
rows, or a hundredth when they come one at a time. The exit status is 1 if an answer differs or a goal is missed.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SIZE, DELAY = timedelta(seconds=10), timedelta(seconds=5)
LARGE_BATCH = 100_000

type Row = dict[str, Any]
# The best time in seconds, and the sums. Amounts are quarters, so sums are exact in any order.
type Timing = tuple[float, list[float]]


def write_orders(path: Path, count: int) -> Any:
    """The job's input as a table, and in a file for the peers."""
    import pyarrow.csv
    from workloads import Workload

    table = Workload(rows=count).table()
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(table.set_column(0, "ts", table["ts"].cast("int64")), path, options)
    return table


def read_dicts(path: Path) -> list[Row]:
    with path.open() as lines:
        return [
            {"ts": EPOCH + timedelta(milliseconds=int(ts)), "uid": uid, "money": float(money)}
            for ts, uid, money in csv.reader(lines)
        ]


def totals(orders: Any) -> Any:
    return orders.with_event_time("ts", delay=DELAY).key_by("uid").window(SIZE).sum("money")


def from_table(table: Any) -> list[float]:
    import pyarrow as pa

    import ebbtide as et

    return pa.table(totals(et.stream(table)).collect())["money"].to_numpy().tolist()


def from_generator(rows: list[Row]) -> list[float]:
    import ebbtide as et

    return [total["money"] for total in totals(et.stream(row for row in rows))]


def by_pushing(rows: list[Row]) -> list[float]:
    import ebbtide as et

    driver = et.Driver(totals)
    fired = [total for row in rows for total in driver.push(row)]
    return [total["money"] for total in fired + driver.finish()]


def in_bytewax(rows: list[Row], batch_size: int) -> list[float]:
    import bytewax.operators as op
    import bytewax.operators.windowing as win
    from bytewax.dataflow import Dataflow
    from bytewax.testing import TestingSink, TestingSource, run_main

    flow = Dataflow("tumble")
    keyed = op.key_on("key", op.input("rows", flow, TestingSource(rows, batch_size)), lambda row: row["uid"])
    # A clock that stands still, so that only the rows move the watermark.
    clock = win.EventClock(lambda row: row["ts"], DELAY, lambda: EPOCH, lambda _: None)
    window = win.TumblingWindower(SIZE, EPOCH)
    folded = win.fold_window(
        "window", keyed, clock, window, float, lambda total, row: total + row["money"], float.__add__, ordered=False
    )
    results: list[Any] = []
    op.output("out", folded.down, TestingSink(results))
    run_main(flow)
    return [total for _, (_, total) in results]


def best(run: Callable[[], list[float]], runs: int = 3) -> Timing:
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        sums = run()
        seconds.append(time.perf_counter() - started)
    return min(seconds), sums


def elsewhere(*command: Any) -> Timing:
    seconds, sums = json.loads(subprocess.check_output(list(map(str, command))))
    return seconds, sums


def compare(name: str, ours: Timing, peers: dict[str, Timing], goal: int | None = None) -> bool:
    """Print one line, with the lead over the fastest of `peers`, and tell whether it passes."""
    times = "".join(f"   {who} {seconds * 1000:.1f} ms" for who, (seconds, _) in {"ebbtide": ours, **peers}.items())
    lead = min(seconds for seconds, _ in peers.values()) / ours[0]
    same = all(sorted(sums) == sorted(ours[1]) for _, sums in peers.values())
    print(f"{name:26}{times}   {lead:.1f}x{f' of {goal}x' if goal else ''}{'' if same else '   ANSWERS DIFFER'}")
    return same and lead >= (goal or 0)


def race_flink(lib: str, path: Path, count: int) -> list[bool]:
    table, classes = write_orders(path, count), f"{lib}/*{os.pathsep}{path.parent}"
    source = Path(__file__).with_name("FlinkTumble.java")
    subprocess.run(["javac", "-proc:none", "-cp", classes, "-d", path.parent, source], check=True)
    java = ["java", "-XX:+UseParallelGC", "-XX:MaxRAMPercentage=50", "-cp", classes, source.stem, path]
    flink = {f"Flink {api}": elsewhere(*java, api) for api in ("DataStream", "SQL")}
    return [compare(f"table of {count:,}", best(partial(from_table, table), 10), flink, 20)]


def race_bytewax(python: str, path: Path, count: int) -> list[bool]:
    def bytewax(batch_size: int) -> dict[str, Timing]:
        return {f"Bytewax by {batch_size:,}": elsewhere(python, __file__, "--as-bytewax", path, batch_size)}

    table = write_orders(path, count)
    batched = bytewax(LARGE_BATCH)
    passed = [
        compare(f"table of {count:,}", best(partial(from_table, table), 10), batched, 100),
        compare(f"generator of {count:,}", best(partial(from_generator, read_dicts(path))), batched, 5),
    ]
    write_orders(path, count // 10)
    name, pushed = f"{count // 10:,} pushes", best(partial(by_pushing, read_dicts(path)))
    return [*passed, compare(name, pushed, bytewax(1), 5), compare(name, pushed, bytewax(LARGE_BATCH))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--flink", metavar="LIB")
    parser.add_argument("--bytewax", metavar="PYTHON")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--as-bytewax", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_bytewax:
        file, batch_size = args.as_bytewax
        print(json.dumps(best(partial(in_bytewax, read_dicts(Path(file)), int(batch_size)))))
        return 0
    if not args.flink and not args.bytewax:
        parser.error("give --flink, --bytewax or both")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "orders.csv"
        passed = race_flink(args.flink, path, args.rows) if args.flink else []
        passed += race_bytewax(args.bytewax, path, args.rows // 10) if args.bytewax else []
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
