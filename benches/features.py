"""Times each kind of window, step and interface against a plain tumbling sum on the same rows, and against Polars
where it can compute the same. Functions that Python calls for each row get a fiftieth of the rows.

python features.py [FEATURE ...]
"""

import math
import sys
import timeit
import warnings
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from workloads import Workload

import ebbtide as et

ROWS = 5_000_000
# The most that these may cost, as a multiple of the plain window.
GOALS = {"allowed_lateness": 1.5, "zone": 1.5, "filter": 1.5}
# The least lead over Polars.
LEAD = 1.5


class Large(et.Trigger):
    def on_element(self, row: et.Row, *_: object) -> et.Verdict:
        return et.Verdict.FIRE if row["money"] > 9_900 else et.Verdict.CONTINUE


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
        "local_days": timed(zoned).key_by("uid").window("1d").sum("money"),
        "local_months": timed(zoned).key_by("uid").window("1mo").sum("money"),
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
    few = timed(table[: ROWS // 50])
    streams |= {
        "map_batches": plain(timed().map_batches(lambda batch: batch)),
        "map_1_in_50": plain(few.map(lambda row: row)),
        "flat_map_1_in_50": plain(few.flat_map(lambda row: [row])),
        "key_function_1_in_50": few.key_by(lambda row: row["uid"]).window("10s").sum("money"),
        "gap_function_1_in_50": few.key_by("uid").window(et.session(lambda row: "500ms")).sum("money"),
        "own_trigger_1_in_50": few.key_by("uid").window("10s").trigger(Large()).sum("money"),
        "own_evictor_1_in_50": few.key_by("uid").window("10s").evictor(lambda rows, window: rows[-9:]).sum("money"),
    }
    return {name: stream.collect for name, stream in streams.items()} | {
        "one_thread": lambda: streams["plain"].collect(threads=1),
        "iteration": lambda: deque(streams["plain"], 0),
        "batches": lambda: deque(streams["plain"].batches(), 0),
        "driver": lambda: stepped(10_000),
    }


def in_polars(table: pa.Table) -> dict[str, pl.LazyFrame]:
    """The last column of each has the same total as the feature's."""
    rows, money = pl.DataFrame(table).rechunk().lazy(), pl.col("money")

    def windows(frame: pl.LazyFrame = rows, keys: tuple[str, ...] = ("uid",)) -> Any:
        return frame.group_by(*keys, window=pl.col("ts").dt.epoch("ms") // 10_000)

    def loaded(**columns: pl.Expr) -> pl.LazyFrame:
        return rows.with_columns(**columns).collect().lazy()

    hundreds = rows.group_by("uid", number=pl.int_range(pl.len()).over("uid") // 100)
    return {
        "plain": windows().agg(money.sum()),
        "filter": windows(rows.filter(money > 2500)).agg(money.sum()),
        "with_columns": windows().agg((money * 1.2).sum()),
        "dictionary_keys": windows(loaded(uid=pl.col("uid").cast(pl.Categorical))).agg(money.sum()),
        "null_keys": windows(loaded(uid=pl.when(money >= 500).then("uid"))).agg(money.sum()),
        "composite_keys": windows(loaded(big=money > 5000), ("uid", "big")).agg(money.sum()),
        "window_all": windows(keys=()).agg(money.sum()),
        "count_window": hundreds.agg(pl.len(), pl.last("ts"), money.sum()).filter(pl.col("len") == 100),
        "running": rows.select("uid", "ts", money.cum_sum().over("uid")),
        "max_by": windows().agg(pl.col("ts").max_by(money), money.max()),
        "first_and_last": windows().agg(first=money.first(), last=money.last()),
        "std": windows().agg(money.std()),
        "count_distinct": windows().agg(money.n_unique()),
        "quantile": windows().agg(money.median()),
        "union": windows(pl.concat([rows.head(ROWS // 2)] * 2)).agg(money.sum()),
    }


def best(run: Callable[[], Any]) -> float:
    return min(timeit.repeat(run, number=1, repeat=5))


def main() -> int:
    warnings.simplefilter("ignore", et.LateRowsWarning)
    table, seconds, missed = Workload(rows=ROWS).table(), {}, []
    runs, peers = features(table), in_polars(table)
    for name in ["plain", *(sys.argv[1:] or list(runs)[1:])]:
        seconds[name] = best(runs[name])
        line = f"{name:22}{seconds[name] * 1000:8.1f} ms {seconds[name] / seconds['plain']:6.2f}x plain"
        if (peer := peers.get(name)) is not None:
            theirs = min(best(partial(peer.collect, engine=engine)) for engine in ("in-memory", "streaming"))
            line += f"   Polars {theirs * 1000:6.1f} ms {theirs / seconds[name]:5.2f}x"
            if not math.isclose(*(pl.DataFrame(result)[:, -1].sum() for result in (runs[name](), peer.collect()))):
                raise SystemExit(f"{name}: the answers differ")
            missed += [name] * (theirs < LEAD * seconds[name])
        missed += [name] * (seconds[name] > GOALS.get(name, math.inf) * seconds["plain"])
        print(line, flush=True)
    print(f"goals missed: {', '.join(missed)}" if missed else "all goals met")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
