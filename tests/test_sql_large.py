"""SQL over wide tables, on the paths that only large batches take."""

from functools import cache

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")

ROWS = 80_000
TUMBLE = "TABLE(TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND))"
HOP = "TABLE(HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '1' SECOND, INTERVAL '2' SECOND))"
BOUNDS = "window_start, window_end"
# DuckDB has the same windows as views.
VIEWS = {
    TUMBLE: "(SELECT *, time_bucket(INTERVAL 1 SECOND, ts) AS window_start, 0 AS window_end FROM t)",
    HOP: """(SELECT t.*, time_bucket(INTERVAL 1 SECOND, ts) - to_seconds(back) AS window_start, 0 AS window_end
        FROM t, range(2) r(back))""",
}


def top(key, limit):
    place = f"ROW_NUMBER() OVER (PARTITION BY {BOUNDS}, {key} ORDER BY price DESC) AS place"
    return f"SELECT {key}, price, place FROM (SELECT *, {place} FROM {TUMBLE}) WHERE place <= {limit}"


def over(frame):
    return f"SELECT price, SUM(qty) OVER (PARTITION BY city ORDER BY ts {frame}) AS total FROM t"


def rollup(windows):
    totals = "GROUPING(city, qty) AS level, SUM(price) AS total, COUNT(DISTINCT note) AS notes"
    return f"SELECT window_start, city, qty, {totals} FROM {windows} GROUP BY {BOUNDS}, ROLLUP (city, qty)"


QUERIES = {
    "filtered formula": f"""SELECT window_start, price % qty AS rest, SUM(price % (qty * qty)) AS total
        FROM (SELECT *, 60 % qty AS part FROM {TUMBLE} WHERE qty > 0) WHERE uid % qty < 3 AND part = 0
        GROUP BY {BOUNDS}, price % qty""",
    "bounds": f"SELECT price, window_start FROM {TUMBLE}",
    "top of few": top("city", 3),
    "top of many": top("uid", 2),
    "best of many": top("uid", 1),
    "rollup": rollup(TUMBLE),
    "sliding rollup": rollup(HOP),
    "rows": over("ROWS BETWEEN 5 PRECEDING AND CURRENT ROW"),
    "all rows": over("ROWS UNBOUNDED PRECEDING"),
    "range": over("RANGE BETWEEN INTERVAL '1' SECOND PRECEDING AND CURRENT ROW"),
    "join": f"""SELECT a.price, b.note FROM (SELECT * FROM {TUMBLE} WHERE qty < 2) a
        LEFT JOIN (SELECT * FROM {TUMBLE} WHERE qty > 2) b
        ON a.uid = b.uid AND a.window_start = b.window_start AND a.window_end = b.window_end AND a.price < b.price""",
}


@cache
def orders():
    """No two rows have the same time or price. A row is at most 0.4 s out of order."""
    rng, arrival = np.random.default_rng(1), np.arange(ROWS)
    cities = pa.array(["Oslo", "Rio de Janeiro", "", None]).take(rng.integers(0, 4, ROWS))
    columns = {
        "ts": pa.array(np.argsort(arrival + rng.integers(0, 2_000, ROWS)) * 100, pa.timestamp("us")),
        "unused": pa.array([[n] for n in range(ROWS)]),
        "uid": rng.integers(0, 30_000, ROWS),
        "city": cities,
        "qty": pa.array(rng.integers(0, 5, ROWS), mask=arrival % 97 == 0),
        "note": pa.array([f"{n}" * (n % 9) for n in rng.integers(0, 500, ROWS)]),
        "price": rng.permutation(ROWS),
    }
    return pa.table(columns)


def in_order(table):
    return table.sort_by([(name, "ascending") for name in table.column_names])


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
@pytest.mark.parametrize("threads", [1, 3])
def test_with_no_late_row_the_answer_is_duckdbs(query, threads):
    result = et.sql(query, t=et.stream(orders()).with_event_time("ts", delay="1s")).collect(threads=threads).to_arrow()
    database = duckdb.connect()
    database.register("t", orders())
    for ours, theirs in VIEWS.items():
        query = query.replace(ours, theirs)
    assert in_order(result) == in_order(database.sql(query).to_arrow_table().cast(result.schema))


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_late_rows_are_whole_and_the_same_in_small_batches_and_across_snapshots(query):
    def job(stream):
        return et.sql(query, t=stream.with_event_time("ts", delay="150ms"))

    whole = job(et.stream(orders())).collect(threads=3)
    driver, rows, late, start = et.Driver(job), [], [], 0
    for length in [500] * 40 + [20_000] * 3:
        rows += driver.push(orders()[start : start + length])
        late, start, driver = late + driver.late.to_list(), start + length, et.Driver(job, snapshot=driver.snapshot())
    stepped = pa.Table.from_pylist(rows + driver.finish(), whole.to_arrow().schema)
    assert in_order(stepped) == in_order(whole.to_arrow())
    assert len(late) + len(driver.late) == len(whole.late)
    assert all(len(row["unused"]) == 1 for row in whole.late)
    assert bool(whole.late) == (query not in (QUERIES["bounds"], QUERIES["sliding rollup"]))


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_a_later_step_may_drop_columns_of_a_query_whose_types_come_late(query):
    def job(rows):
        return et.sql(query, t=et.stream(rows).with_event_time("ts", delay="1s"))

    known = job(orders()[:3_000])
    last = list(known.schema)[-1]
    assert job(iter(orders()[:3_000].to_batches())).select(last).collect() == known.select(last).collect()


def test_held_rows_share_one_copy_of_their_dictionary():
    names = pa.array([f"customer number {n}" for n in range(30_000)], pa.string_view())
    table = orders().set_column(3, "city", pa.DictionaryArray.from_arrays(orders()["uid"].combine_chunks(), names))
    batches = pa.Table.from_batches(table.to_batches(2_500))
    query = top("qty", 2).replace("SELECT qty,", "SELECT city, uid,")
    result = et.sql(query, t=et.stream(batches).with_event_time("ts", delay="1s")).collect().to_arrow()
    assert result["city"].to_pylist() == [f"customer number {n}" for n in result["uid"].to_pylist()]
    assert max(len(chunk.dictionary) for chunk in result["city"].chunks) <= len(names)
