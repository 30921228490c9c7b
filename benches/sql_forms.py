"""Each form of SQL on a table of seven columns, against DuckDB and Polars.

python sql_forms.py [FORM ...]
"""

import math
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
from workloads import Workload

import ebbtide as et

ROWS = 3_000_000
LEAD = 1.5
WINDOWS = "TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND))"
BOUNDS = "window_start, window_end"
NUMBER = "epoch_ms(ts) // 10000"


class Form(NamedTuple):
    """All three give as many rows, with the same total in the last column."""

    ebbtide: str
    duckdb: str
    polars: pl.LazyFrame | None


def generate() -> pa.Table:
    table, rng = Workload(rows=ROWS, keys=2_000).table(), np.random.default_rng(2)
    more = {
        "qty": rng.integers(1, 10, ROWS),
        "city": pa.array([f"city number {n}" for n in range(50)]).take(rng.integers(0, 50, ROWS)),
        "buyer": rng.integers(0, 200_000, ROWS),
        "price": table["money"].cast(pa.decimal128(12, 2)),
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more)


def forms(table: pa.Table) -> dict[str, Form]:
    frame, number = pl.DataFrame(table).rechunk().lazy(), (pl.col("ts").dt.epoch("ms") // 10_000).alias("number")
    uid, money, qty, city, buyer, price = map(pl.col, table.column_names[1:])
    total, by_time = ("SUM(money)", money.sum()), frame.sort("ts", maintain_order=True)

    def grouped(keys: dict[str, pl.Expr], value: tuple[str, pl.Expr], where: tuple[str, pl.Expr] | None = None) -> Form:
        select, test = f"SELECT {', '.join([*keys, value[0]])}", f"WHERE {where[0]}" if where else ""
        return Form(
            f"{select} FROM {WINDOWS} {test} GROUP BY {', '.join([BOUNDS, *keys])}",
            f"{select} FROM t {test} GROUP BY {', '.join([NUMBER, *keys])}",
            (frame.filter(where[1]) if where else frame).group_by(number, *keys.values()).agg(value=value[1]),
        )

    def top(key: str, limit: int, polars: pl.Expr) -> Form:
        def query(rows: str, window: str) -> str:
            place = f"ROW_NUMBER() OVER (PARTITION BY {window}, {key} ORDER BY money DESC) AS place"
            return f"SELECT {key}, money FROM (SELECT *, {place} FROM {rows}) WHERE place <= {limit}"

        best = frame.group_by(number, key).agg(polars)
        return Form(query(WINDOWS, BOUNDS), query("t", NUMBER), best.explode("money") if limit > 1 else best)

    def over(frame: str, polars: pl.Expr) -> Form:
        query = f"SELECT uid, SUM(money) OVER (PARTITION BY uid ORDER BY ts ROWS {frame}) FROM t"
        return Form(query, query, by_time.select(uid, polars.over(uid)))

    def joined(rows: str, same_window: str) -> str:
        sides = f"(SELECT * FROM {rows} WHERE qty < 4) a JOIN (SELECT * FROM {rows} WHERE qty > 6) b"
        return f"SELECT a.uid, b.money FROM {sides} ON a.buyer = b.buyer AND {same_window}"

    by_uid, rollup = {"uid": uid}, "SELECT city, qty, SUM(money) FROM {} GROUP BY {}, ROLLUP (city, qty)"
    return {
        "two_text_keys": grouped({"uid": uid, "city": city}, total),
        "two_integer_keys": grouped({"buyer": buyer, "qty": qty}, total),
        "two_small_keys": grouped({"city": city, "qty": qty}, total),
        "computed_key": grouped({"buyer % 100": buyer % 100}, ("SUM(money * qty)", (money * qty).sum())),
        "upper_case_key": grouped({"UPPER(city)": city.str.to_uppercase()}, total),
        "integers": grouped(by_uid, ("SUM(qty)", qty.sum())),
        "decimals": grouped(by_uid, ("SUM(price)", price.sum())),
        "case": grouped(by_uid, ("SUM(CASE WHEN qty > 5 THEN money ELSE 0 END)", (money * (qty > 5)).sum())),
        "least_text": grouped(by_uid, ("CHAR_LENGTH(MIN(city))", city.min().str.len_chars())),
        "where_equal": grouped(by_uid, total, ("city = 'city number 7'", city == "city number 7")),
        "where_like": grouped(by_uid, total, ("city LIKE '%r 1%'", city.str.contains("r 1", literal=True))),
        "where_in": grouped(by_uid, total, ("qty IN (1, 3, 5, 7)", qty.is_in([1, 3, 5, 7]))),
        "distinct_integers": grouped({"city": city}, ("COUNT(DISTINCT buyer)", buyer.n_unique())),
        "distinct_text": grouped({"city": city}, ("COUNT(DISTINCT uid)", uid.n_unique())),
        "distinct_without_key": grouped({}, ("COUNT(DISTINCT buyer)", buyer.n_unique())),
        "rollup": Form(rollup.format(WINDOWS, BOUNDS), rollup.format("t", NUMBER), None),
        "top_3": top("uid", 3, money.top_k(3)),
        "top_1_of_many": top("buyer", 1, money.max()),
        "over_10_rows": over("9 PRECEDING", money.rolling_sum(10, min_samples=1)),
        "over_all_rows": over("UNBOUNDED PRECEDING", money.cum_sum()),
        "join": Form(
            joined(WINDOWS, "a.window_start = b.window_start AND a.window_end = b.window_end"),
            joined(f"(SELECT *, {NUMBER} AS w FROM t)", "a.w = b.w"),
            frame.filter(qty < 4)
            .select(number, buyer, uid)
            .join(frame.filter(qty > 6).select(number, buyer, money), on=["number", "buyer"]),
        ),
        "bounds_only": Form(
            f"SELECT {BOUNDS}, money FROM {WINDOWS}",
            f"SELECT {NUMBER} * 10000, {NUMBER} * 10000 + 10000, money FROM t",
            frame.select(number * 10_000, end=number * 10_000 + 10_000, money=money),
        ),
    }


def best(run: Callable[[], Any]) -> tuple[float, int, float]:
    """Its best time, and its count of rows and total."""
    result = pa.table(run())
    total = result.column(result.num_columns - 1).cast(pa.float64()).to_numpy().sum()
    return min(timeit.repeat(run, number=1, repeat=4)), len(result), total


def main() -> int:
    table, database, missed = generate(), duckdb.connect(), []
    database.from_arrow(table).select("* REPLACE (ts::TIMESTAMP AS ts)").create("t")
    stream, known = et.stream(table).with_event_time("ts", delay="5s"), forms(table)

    def in_ebbtide(query: str) -> et.Result:
        return et.sql(query, t=stream).collect()

    def in_duckdb(query: str) -> Any:
        return database.sql(query).to_arrow_table()

    for name in sys.argv[1:] or known:
        form = known[name]
        ours, rows, total = best(partial(in_ebbtide, form.ebbtide))
        peers = {"DuckDB": best(partial(in_duckdb, form.duckdb))}
        if form.polars is not None:
            peers["Polars"] = min(best(partial(form.polars.collect, engine=it)) for it in ("in-memory", "streaming"))
        # Rows of one time have no fixed order, which moves the totals of OVER a little.
        if any(own != rows or not math.isclose(sum_, total, rel_tol=1e-6) for _, own, sum_ in peers.values()):
            raise SystemExit(f"{name}: the answers differ: {rows} rows, {total}, against {peers}")
        peer = min(peers, key=peers.__getitem__)
        lead = peers[peer][0] / ours
        print(f"{name:22}{ours * 1000:7.1f} ms   {peer:7}{peers[peer][0] * 1000:7.1f} ms {lead:6.2f}x", flush=True)
        missed += [name] * (lead < LEAD)
    print(f"under {LEAD}x: {', '.join(missed)}" if missed else "all goals met")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
