"""A user's program, which mypy checks strictly. An ignore that stops being needed fails the check too."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import assert_type

import polars as pl

import ebbtide as et


class Largest:
    def create(self) -> float:
        return 0.0

    def add(self, largest: float, row: et.Row) -> float:
        return max(largest, float(row["money"]))

    def result(self, largest: float) -> float:
        return largest


class OnLargeOrder(et.Trigger):
    def on_element(self, row: et.Row, time: datetime, window: et.Window, context: et.TriggerContext) -> et.Verdict:
        return et.Verdict.FIRE if row["money"] > 100 else et.Verdict.CONTINUE


def sizes(key: str, context: et.Context, rows: list[et.Row]) -> Iterator[dict[str, int]]:
    yield {"size": len(rows)}


def windows(orders: et.Stream, kind: et.Assigner, delay: et.Duration = "5s") -> et.WindowedStream:
    return orders.with_event_time("time", unit="ms", delay=delay).key_by("uid").window(kind)


def totals(orders: et.Stream) -> et.Stream:
    named: dict[str, et.Aggregate] = {"total": et.sum("money"), "p95": et.quantile("money", 0.95)}
    return windows(orders, et.sliding("1m", every=timedelta(seconds=10))).agg(n="COUNT(*)", **named)


def run() -> None:
    orders = et.read_csv(Path("orders.csv"), schema={"money": float}).filter(lambda row: row["money"] > 0)
    result = totals(orders).collect(threads=2, on_bad_row=print)
    assert_type(result.to_polars(), pl.DataFrame)
    assert_type(result.late.stats.rows_late, int)
    assert_type(orders.lateness().delay_for(0.99), timedelta)
    result.plot("total").set_title("Totals")

    grouped = windows(orders, et.session("5m"), 0).allowed_lateness("1m").on_late(print)
    grouped.trigger(OnLargeOrder()).evictor(et.evictors.count(5)).process(sizes).print()
    grouped.trigger(et.triggers.purging(et.triggers.count(2))).aggregate(Largest()).write_csv("out", checkpoint="kept")
    with et.sql("SELECT * FROM t WHERE money > :least", params={"least": 5}, t=orders).start() as job:
        assert_type(job.status().watermark, datetime | None)
    assert_type(et.Driver(totals).push({"time": 1, "uid": "ann", "money": 5.0}), list[et.Row])


async def follow(orders: et.Stream) -> None:
    async for row in totals(orders):
        assert_type(row, et.Row)


def mistakes(orders: et.Stream) -> None:
    orders.window("10s")  # type: ignore[attr-defined]
    orders.window_all(10)  # type: ignore[arg-type]
    orders.with_event_time("time", unit="millis")  # type: ignore[arg-type]
    orders.window_all("10s").agg(et.count())  # type: ignore[arg-type]
    orders.collect(thread=2)  # type: ignore[call-arg]
    et.avg("money")  # type: ignore[attr-defined]
