"""Times each kind of window, step and interface against a plain tumbling sum on the same rows.

python features.py [FEATURE ...]
"""

import sys
import timeit
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from workloads import Workload

import ebbtide as et

ROWS = 5_000_000
# The most that these may cost, as a multiple of the plain window.
GOALS = {"allowed_lateness": 1.5, "zone": 1.5, "filter": 1.5}


def features(table: pa.Table) -> dict[str, Callable[[], Any]]:
    def timed(data: pa.Table = table, **options: Any) -> et.Stream:
        return et.stream(data).with_event_time("ts", **{"delay": "5s", **options})

    def plain(stream: et.Stream, *keys: str) -> et.Stream:
        return stream.key_by(*keys or ["uid"]).window("10s").sum("money")

    def stepped(rows: int) -> None:
        driver = et.Driver(lambda stream: plain(stream.with_event_time("ts", delay="5s")), schema=table.schema)
        deque(map(driver.push, table.to_batches(rows)), 0)

    def with_key(key: Any) -> pa.Table:
        return table.set_column(1, "uid", key)

    keyed, half = timed().key_by("uid"), ROWS // 2
    window = keyed.window("10s")
    zoned = table.set_column(0, "ts", table["ts"].cast(pa.timestamp("ms", "Europe/Berlin")))
    streams = {
        "plain": plain(timed()),
        "allowed_lateness": window.allowed_lateness("1m").sum("money"),
        "zone": plain(timed(zoned)),
        "filter": plain(timed().filter("money > 2500")),
        "with_columns": plain(timed().with_columns(money="money * 1.2")),
        "late_rows": plain(timed(delay=0)),
        "refiring_rows": timed(delay=0).key_by("uid").window("10s").allowed_lateness("1m").sum("money"),
        "sliding_stragglers": timed(delay=0).key_by("uid").window(et.sliding("5m", every="1s")).sum("money"),
        "dictionary_keys": plain(timed(with_key(table["uid"].dictionary_encode()))),
        "view_keys": plain(timed(with_key(table["uid"].cast(pa.string_view())))),
        "null_keys": plain(timed(with_key(pc.if_else(pc.less(table["money"], 500), None, table["uid"])))),
        "composite_keys": plain(timed(table.append_column("big", pc.greater(table["money"], 5000))), "uid", "big"),
        "window_all": timed().window_all("10s").sum("money"),
        "cumulating": keyed.window(et.cumulating("1m", every="10s")).sum("money"),
        "session": keyed.window(et.session("500ms")).sum("money"),
        "count_window": keyed.count_window(100).sum("money"),
        "sliding_count_window": keyed.count_window(100, every=50).sum("money"),
        "running": keyed.sum("money"),
        "count_trigger": window.trigger(et.triggers.count(50)).sum("money"),
        "continuous_trigger": window.trigger(et.triggers.continuous("5s")).sum("money"),
        "evictor": window.evictor(et.evictors.count(10)).sum("money"),
        "processing_time": plain(et.stream(table).with_processing_time()),
        "fill_empty": window.fill_empty().sum("money"),
        "max_by": window.max_by("money"),
        "first_and_last": window.agg(first=et.first("money"), last=et.last("money")),
        "std": window.agg(std=et.std("money")),
        "count_distinct": window.agg(prices=et.count_distinct("money")),
        "quantile": window.agg(median=et.quantile("money", 0.5)),
        "cascade": plain(timed()).key_by("uid").window("1m").max("money"),
        "union": plain(timed(table[:half]).union(timed(table[:half]))),
        "small_batches": plain(timed(pa.Table.from_batches(table.to_batches(100)))),
    }
    return {name: stream.collect for name, stream in streams.items()} | {
        "one_thread": lambda: streams["plain"].collect(threads=1),
        "iteration": lambda: deque(streams["plain"], 0),
        "batches": lambda: deque(streams["plain"].batches(), 0),
        "driver": lambda: stepped(10_000),
    }


def main() -> int:
    warnings.simplefilter("ignore", et.LateRowsWarning)
    runs, seconds = features(Workload(rows=ROWS).table()), {}
    for name in ["plain", *(sys.argv[1:] or list(runs)[1:])]:
        seconds[name] = min(timeit.repeat(runs[name], number=1, repeat=5))
        print(f"{name:22}{seconds[name] * 1000:8.1f} ms {seconds[name] / seconds['plain']:6.2f}x", flush=True)
    missed = [name for name, goal in GOALS.items() if seconds.get(name, 0) > goal * seconds["plain"]]
    print(f"over goal: {', '.join(missed)}" if missed else "all goals met")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
