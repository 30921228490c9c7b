"""A job for each kind of state, and the files in `saved/` that every later release must resume.

After adding a job, or a version of the format, run this script. It writes only the files that are missing: one that a
release has shipped is never written again.
"""

import random
import warnings
from contextlib import chdir, redirect_stdout, suppress
from pathlib import Path

import pyarrow as pa

import ebbtide as et

SAVED = Path(__file__).with_name("saved")
CURRENT = SAVED / "format-1"
SCHEMA = pa.schema({"time": pa.int64(), "uid": pa.string(), "money": pa.float64(), "qty": pa.int64()})
# Snapshots are taken after this many rows.
HALF = 20
WINDOWS = "TABLE(TUMBLE(TABLE t, DESCRIPTOR(`time`), INTERVAL '10' SECOND))"


def rows():
    draw = random.Random(1).random  # The one method whose results Python promises to keep.
    times = [800 * index - (6000 if draw() < 0.15 else 0) for index in range(2 * HALF)]
    return [
        {"time": time, "uid": "abc"[int(3 * draw())], "money": int(40 * draw()) / 4, "qty": int(5 * draw())}
        for time in times
    ]


class Tally:
    def create(self):
        return []

    def add(self, seen, row):
        return [*seen, row["qty"]]

    def merge(self, a, b):
        return a + b

    def result(self, seen):
        return sum(seen)


class EveryThirdRow(et.Trigger):
    def on_element(self, row, time, window, context):
        context.state["rows"] = context.state.get("rows", 0) + 1
        return et.Verdict.FIRE if context.state["rows"] % 3 == 0 else et.Verdict.CONTINUE


def numbered(key, context, rows):
    context.key_state["windows"] = context.key_state.get("windows", 0) + 1
    context.window_state["firings"] = context.window_state.get("firings", 0) + 1
    yield {"rows": len(rows), **context.key_state, **context.window_state}


def timed(stream):
    return stream.with_event_time("time", unit="ms", delay="2s")


def keyed(stream):
    return timed(stream).key_by("uid")


def every_aggregate(windows):
    of_money = [et.sum, et.min, et.max, et.mean, et.count, et.first, et.last, et.std, et.var, et.collect_list]
    return windows.agg(
        **{f"a{number}": aggregate("money") for number, aggregate in enumerate(of_money)},
        rows=et.count(),
        items=et.sum("qty"),
        kinds=et.count_distinct("qty"),
        median=et.quantile("money", 0.5),
        name=et.max("uid"),
    )


def query(text):
    return lambda stream: et.sql(text, t=timed(stream))


JOBS = {
    "tumbling": lambda s: every_aggregate(keyed(s).window("10s")),
    "sliding": lambda s: keyed(s).window(et.sliding("10s", every="4s")).max_by("money"),
    "cumulating": lambda s: timed(s).window_all(et.cumulating("20s", every="5s")).sum("qty"),
    "lateness": lambda s: keyed(s).window("3s").allowed_lateness("5s").sum("money"),
    "fill_empty": lambda s: keyed(s).window("1s").fill_empty().count(),
    "session": lambda s: keyed(s).window(et.session("3s")).sum("money"),
    "count_window": lambda s: s.key_by("uid").count_window(4, partial=True).sum("money"),
    "sliding_count_window": lambda s: s.key_by("uid", "qty").count_window(3, every=2).sum("money"),
    "running": lambda s: s.key_by("uid").sum("money"),
    "processing_time": lambda s: s.with_processing_time().key_by("uid").window("7s").count(),
    "timers": lambda s: keyed(s).window("10s").trigger(et.triggers.continuous("3s")).count(),
    "evictor": lambda s: keyed(s).window("10s").evictor(et.evictors.count(3)).sum("money"),
    "python_trigger": lambda s: keyed(s).window("10s").trigger(EveryThirdRow()).count(),
    "python_reduce": lambda s: keyed(s).window("10s").reduce(lambda a, b: a | {"qty": a["qty"] + b["qty"]}),
    "python_aggregate": lambda s: keyed(s).window("10s").aggregate(Tally()),
    "python_process": lambda s: keyed(s).window("5s").allowed_lateness("5s").process(numbered),
    "union": lambda s: timed(s).union(s.with_event_time("time", unit="ms", delay="4s")).window_all("10s").count(),
    "sql_group": query("SELECT uid, AVG(qty), LISTAGG(uid) FROM t GROUP BY uid, TUMBLE(`time`, INTERVAL '10' SECOND)"),
    "sql_session_rows": query(
        "SELECT qty, window_end FROM SESSION(TABLE t PARTITION BY uid, DESCRIPTOR(`time`), INTERVAL '3' SECOND)"
    ),
    "sql_top": query(
        f"SELECT uid, money FROM {WINDOWS} "
        "QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY money DESC) <= 2"
    ),
    "sql_join": query(
        f"SELECT a.money, b.money FROM {WINDOWS} a JOIN {WINDOWS} b "
        "ON a.uid = b.uid AND a.qty < b.qty AND a.window_start = b.window_start AND a.window_end = b.window_end"
    ),
    "sql_over_rows": query("SELECT SUM(money) OVER (PARTITION BY uid ORDER BY `time` ROWS 2 PRECEDING) FROM t"),
    "sql_over_range": query("SELECT MAX(money) OVER (ORDER BY `time` RANGE INTERVAL '5' SECOND PRECEDING) FROM t"),
    "sql_over_all": query("SELECT SUM(qty) OVER (PARTITION BY uid ORDER BY `time` ROWS UNBOUNDED PRECEDING) FROM t"),
}


def feed(driver, rows):
    """What each row fires, a second of processing time apart."""
    return [driver.push(row) + driver.advance_clock("1s") for row in rows]


def halfway(job):
    driver = et.Driver(job, schema=SCHEMA)
    feed(driver, rows()[:HALF])
    return driver


class Stop(Exception):
    pass


def halves():
    return [pa.Table.from_pylist(half, SCHEMA) for half in (rows()[:HALF], rows()[HALF:])]


# Each kind of stored input, in two pieces, with what writes a piece to the current folder.
INPUTS = {
    "csv": (lambda: et.read_csv("in*.csv"), lambda half, name: et.stream(half).write_csv(f"{name}.csv")),
    "parquet": (
        lambda: et.read_parquet("in*.parquet"),
        lambda half, name: et.stream(half).write_parquet(f"{name}.parquet"),
    ),
    "table": (lambda: et.Stream.union(*map(et.stream, halves())), lambda half, name: None),
}


def totals(stream, *, stop=False):
    """With `stop`, the job fails in the second piece of its input."""

    def keep(row):
        if stop and row["time"] > 800 * HALF:
            raise Stop
        return True

    return keyed(stream.filter(keep)).window("10s").sum("money")


def main():
    warnings.simplefilter("ignore", et.LateRowsWarning)
    CURRENT.mkdir(parents=True, exist_ok=True)
    for name, job in JOBS.items():
        if not (path := CURRENT / f"{name}.snapshot").exists():
            path.write_bytes(halfway(job).snapshot())
    for kind, (read, write) in INPUTS.items():
        if not (folder := CURRENT / kind).exists():
            folder.mkdir()
            with chdir(folder), suppress(Stop), Path("printed.txt").open("w") as file, redirect_stdout(file):
                for number, half in enumerate(halves()):
                    write(half, f"in{number}")
                totals(read(), stop=True).print(checkpoint="kept", checkpoint_every=0)


if __name__ == "__main__":
    main()
