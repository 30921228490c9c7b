"""The window queries of the Nexmark benchmark, and OVER, against DuckDB on the same generated auctions.

python benches/nexmark.py [--bids N] [QUERY ...]
"""

import argparse
import time
from collections.abc import Callable
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

import ebbtide as et

EVENTS_PER_SECOND = 10_000
START = 1_700_000_000_000


class Query(NamedTuple):
    ebbtide: str
    duckdb: str


def tumble(table: str) -> str:
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(dateTime), INTERVAL '10' SECOND))"


def over(frame: str) -> Query:
    query = f"""SELECT bidder, dateTime, SUM(price) OVER w AS spent, MAX(price) OVER w AS most FROM bid
        WINDOW w AS (PARTITION BY channel ORDER BY dateTime {frame})"""
    return Query(query, query)


COUNTS = """(SELECT auction, COUNT(*) AS num, window_start AS starttime, window_end AS endtime
    FROM TABLE(HOP(TABLE bid, DESCRIPTOR(dateTime), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
    GROUP BY auction, window_start, window_end)"""

QUERIES = {
    "hot_items": Query(
        f"""SELECT a.auction, a.num FROM {COUNTS} a
        JOIN (SELECT MAX(num) AS maxn, starttime, endtime FROM {COUNTS} GROUP BY starttime, endtime) m
        ON a.starttime = m.starttime AND a.endtime = m.endtime AND a.num >= m.maxn""",
        """WITH slices AS (
            SELECT auction, epoch_us(dateTime) // 2e6::INT AS slice, COUNT(*) AS n FROM bid GROUP BY ALL),
        counts AS MATERIALIZED (
            SELECT auction, slice - back AS w, SUM(n) AS num FROM slices, range(5) r(back) GROUP BY ALL)
        SELECT auction, num FROM counts JOIN (SELECT w, MAX(num) AS num FROM counts GROUP BY w) USING (w, num)""",
    ),
    "highest_bid": Query(
        f"""SELECT auction, price, bidder, dateTime FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
            FROM {tumble("bid")}) WHERE place = 1""",
        """SELECT arg_max(auction, price), MAX(price), arg_max(bidder, price), arg_max(dateTime, price)
        FROM bid GROUP BY epoch_us(dateTime) // 1e7::INT""",
    ),
    "new_users": Query(
        f"""SELECT p.id, p.name, p.starttime FROM (
            SELECT id, name, window_start AS starttime, window_end AS endtime FROM {tumble("person")}
            GROUP BY id, name, window_start, window_end) p
        JOIN (SELECT seller, window_start AS starttime, window_end AS endtime FROM {tumble("auction")}
            GROUP BY seller, window_start, window_end) a
        ON p.id = a.seller AND p.starttime = a.starttime AND p.endtime = a.endtime""",
        """SELECT id, name, epoch_ms(w * 10000)
        FROM (SELECT DISTINCT id, name, epoch_us(dateTime) // 1e7::INT AS w FROM person)
        JOIN (SELECT DISTINCT seller AS id, epoch_us(dateTime) // 1e7::INT AS w FROM auction) USING (id, w)""",
    ),
    "user_sessions": Query(
        """SELECT bidder, COUNT(*) AS bid_count, SESSION_START(dateTime, INTERVAL '10' SECOND) AS starttime,
            SESSION_END(dateTime, INTERVAL '10' SECOND) AS endtime
        FROM bid GROUP BY bidder, SESSION(dateTime, INTERVAL '10' SECOND)""",
        """WITH gaps AS (SELECT bidder, dateTime,
            (dateTime > LAG(dateTime) OVER (PARTITION BY bidder ORDER BY dateTime) + INTERVAL 10 SECOND)::INT AS opens
            FROM bid),
        numbered AS (
            SELECT *, SUM(COALESCE(opens, 0)) OVER (PARTITION BY bidder ORDER BY dateTime) AS session FROM gaps)
        SELECT bidder, COUNT(*), MIN(dateTime), MAX(dateTime) + INTERVAL 10 SECOND
        FROM numbered GROUP BY bidder, session""",
    ),
    "over_1s": over("RANGE BETWEEN INTERVAL '1' SECOND PRECEDING AND CURRENT ROW"),
    "over_10s": over("RANGE BETWEEN INTERVAL '10' SECOND PRECEDING AND CURRENT ROW"),
    "over_100s": over("RANGE BETWEEN INTERVAL '100' SECOND PRECEDING AND CURRENT ROW"),
}


def generate(bids: int) -> dict[str, pa.Table]:
    """Of 50 events one is a new person, three are auctions and the rest are bids, mostly on what is new."""
    chance, events = np.random.default_rng(1), bids * 50 // 46

    def times(count: int) -> pa.Array:
        return pa.array(START + np.arange(count) * events // count * 1000 // EVENTS_PER_SECOND, pa.timestamp("ms"))

    def recent(count: int, total: int, active: int, hot_share: float) -> np.ndarray:
        newest = np.arange(count) * total // count
        any_active = np.maximum(newest - chance.integers(0, active, count), 0)
        return np.where(chance.random(count) < hot_share, newest // 100 * 100, any_active)

    people, auctions = events // 50, events * 3 // 50
    names = pa.array([f"{first} {last}" for first in ("Ann", "Bob", "Cy") for last in ("Abrams", "Noris", "Walton")])
    return {
        "person": pa.table(
            {"id": np.arange(people), "name": names.take(chance.integers(0, 9, people)), "dateTime": times(people)}
        ),
        "auction": pa.table({"seller": recent(auctions, people, 1000, 0.75), "dateTime": times(auctions)}),
        "bid": pa.table(
            {
                "auction": recent(bids, auctions, 100, 0.5),
                "bidder": recent(bids, people, 1000, 0.75),
                "channel": chance.integers(0, 100, bids),
                "price": chance.permutation(bids),
                "dateTime": times(bids),
            }
        ),
    }


def best(run: Callable[[], pa.Table]) -> tuple[float, pa.Table]:
    spent: list[float] = []
    while len(spent) < 2 or (sum(spent) < 1 and len(spent) < 30):
        start = time.perf_counter()
        result = run()
        spent.append(time.perf_counter() - start)
    return min(spent), result


def digest(result: pa.Table, like: pa.Schema) -> object:
    """The same for the same rows in any order."""
    rows = result.rename_columns(like.names).cast(like)
    return duckdb.from_arrow(rows).query("rows", "SELECT COUNT(*), SUM(hash(rows)) FROM rows").fetchall()


def race(name: str, tables: dict[str, pa.Table], database: duckdb.DuckDBPyConnection) -> None:
    streams = {key: et.stream(table).with_event_time("dateTime", delay="4s") for key, table in tables.items()}
    ours, result = best(lambda: et.sql(QUERIES[name].ebbtide, params=None, **streams).collect().to_arrow())
    theirs, expected = best(lambda: database.sql(QUERIES[name].duckdb).to_arrow_table())
    if digest(result, result.schema) != digest(expected, result.schema):
        raise SystemExit(f"{name}: the results differ")
    print(f"{name:14} {len(result):>10,} {ours * 1e3:9.1f} {theirs * 1e3:9.1f} {theirs / ours:6.1f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", nargs="*", choices=list(QUERIES))
    parser.add_argument("--bids", type=int, default=10_000_000)
    arguments = parser.parse_args()
    tables, database = generate(arguments.bids), duckdb.connect()
    for name, table in tables.items():
        database.from_arrow(table).select("* REPLACE (dateTime::TIMESTAMP AS dateTime)").create(name)
    print(f"{'query':14} {'rows':>10} {'ours, ms':>9} {'DuckDB':>9} {'lead':>7}")
    for name in arguments.queries or QUERIES:
        race(name, tables, database)


if __name__ == "__main__":
    main()
