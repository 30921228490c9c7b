"""OVER, Top-N and joins against plain Python, on seeded streams, however the rows are batched."""

import random
from collections import Counter, defaultdict

import pyarrow as pa
import pytest

import ebbtide as et

DELAY = 20
BOUNDS = "window_start, window_end"
SCHEMA = pa.schema({"id": "int64", "ms": "int64", "k": "string", "v": "int64"})

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")


def draw(seed, count=300, disorder=45, keys=("a", "b", "a long key that is hashed", None)):
    """Rows, each with the watermark that it meets."""
    chance, rows, now, mark = random.Random(seed), [], -200, float("-inf")
    for index in range(count):
        now += chance.choice([0, 0, 1, 2, 9])
        time = now - chance.choice([0, 0, chance.randrange(disorder)])
        value = chance.choice([None, *range(6)])
        rows.append({"id": index, "ms": time, "k": chance.choice(keys), "v": value, "mark": mark})
        mark = max(mark, time - DELAY)
    return rows


def timed(stream):
    return stream.with_event_time("ms", unit="ms", name="etime", delay=f"{DELAY}ms", strict=True)


def source(rows, batch_rows):
    table = pa.Table.from_pylist(rows, SCHEMA)
    return timed(et.stream(pa.Table.from_batches(table.to_batches(batch_rows), SCHEMA)))


def run(query, **tables):
    """The results and the late rows, which must be the same for each way to run the query."""
    outcomes = []
    for batch_rows, threads in [(100_000, 1), (1, 1), (17, 3)]:
        streams = {name: source(rows, batch_rows) for name, rows in tables.items()}
        result = et.sql(query, **streams).collect(threads=threads)
        outcomes.append(([tuple(row.values()) for row in result], result.stats.rows_late))
    assert outcomes[1:] == outcomes[:-1]
    return outcomes[0]


def resumed(query, rows, step):
    """The results of a job that is saved and restored after every `step` rows."""

    def job(stream):
        return et.sql(query, t=timed(stream))

    results, driver = [], et.Driver(job, schema=SCHEMA)
    for start in range(0, len(rows), step):
        results += driver.push(pa.Table.from_pylist(rows[start : start + step], SCHEMA))
        driver = et.Driver(job, schema=SCHEMA, snapshot=driver.snapshot())
    return [tuple(row.values()) for row in results + driver.finish()]


def hop(table):
    return f"TABLE(HOP(TABLE {table}, DESCRIPTOR(etime), INTERVAL '0.01' SECOND, INTERVAL '0.02' SECOND))"


def by_window(rows):
    """The rows of each window of `hop`, by its end, and how many rows no window took."""
    windows, late = defaultdict(list), 0
    for row in rows:
        ends = [end for end in (row["ms"] // 10 * 10 + 10, row["ms"] // 10 * 10 + 20) if end - 1 > row["mark"]]
        late += not ends
        for end in ends:
            windows[end].append(row)
    return windows, late


FRAMES = {
    "ROWS 3 PRECEDING": lambda rows, at: rows[max(0, at - 3) : at + 1],
    "ROWS CURRENT ROW": lambda rows, at: [rows[at]],
    "ROWS UNBOUNDED PRECEDING": lambda rows, at: rows[: at + 1],
    "RANGE INTERVAL '0.03' SECOND PRECEDING": lambda rows, at: [r for r in rows if 0 <= rows[at]["ms"] - r["ms"] <= 30],
    "": lambda rows, at: [row for row in rows if row["ms"] <= rows[at]["ms"]],
}


def over(frame):
    return f"""SELECT id, SUM(v) OVER w, MIN(v) OVER w, COUNT(DISTINCT v) OVER w, FIRST_VALUE(v) OVER w,
        LISTAGG(CAST(v AS STRING)) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY etime {frame})"""


@pytest.mark.parametrize("frame", FRAMES)
def test_over_aggregates_each_rows_frame_in_order_of_time(frame):
    rows = sorted(draw(frame, disorder=DELAY), key=lambda row: row["ms"])
    expected = []
    for row in rows:
        partition = [other for other in rows if other["k"] == row["k"]]
        found = [other["v"] for other in FRAMES[frame](partition, partition.index(row)) if other["v"] is not None]
        results = (sum(found), min(found), len(set(found)), found[0], ",".join(map(str, found))) if found else None
        expected.append((row["id"], *(results or (None, None, 0, None, None))))
    assert run(over(frame), t=draw(frame, disorder=DELAY)) == (expected, 0)


@pytest.mark.parametrize("frame", FRAMES)
def test_over_answers_or_counts_every_row_behind_the_watermark(frame):
    rows = draw(frame, disorder=120)
    results, late = run(over(frame), t=rows)
    assert 0 < late == len(rows) - len(results)
    assert resumed(over(frame), rows, 23) == results


def test_over_forgets_keys_that_have_left_every_frame():
    query = """SELECT COUNT(*) OVER w AS n, COUNT(DISTINCT k) OVER w AS d FROM t
        WINDOW w AS (PARTITION BY k ORDER BY etime RANGE INTERVAL '0.01' SECOND PRECEDING)"""
    driver, sizes = et.Driver(lambda stream: et.sql(query, t=timed(stream))), []
    for start in range(0, 40_000, 5_000):
        times = range(start, start + 5_000)
        results = driver.push(pa.table({"ms": times, "k": [f"key number {time // 2}" for time in times]}))
        assert [tuple(row.values()) for row in results[-1001:-1]] == [(2, 1), (1, 1)] * 500
        sizes.append(len(driver.snapshot()))
    assert max(sizes[4:]) < 1.2 * max(sizes[:4])


def test_over_subtracts_nothing_from_a_float_sum():
    rows = et.stream({"ms": [1, 2, 3, 4], "v": [1e30, 1.0, 0.0, 0.0]})
    sums = et.sql("SELECT SUM(v) OVER (ORDER BY etime ROWS 1 PRECEDING) AS s FROM t", t=timed(rows))
    assert [row["s"] for row in sums.collect()] == [1e30, 1e30, 1.0, 0.0]


@pytest.mark.parametrize(
    ("order", "key"),
    [
        ("v", lambda row: (row["v"] is not None, row["v"] or 0)),
        ("v DESC", lambda row: (row["v"] is None, -(row["v"] or 0))),
        ("v NULLS LAST, id DESC", lambda row: (row["v"] is None, row["v"] or 0, -row["id"])),
    ],
    ids=["ascending", "descending", "two columns"],
)
@pytest.mark.parametrize(("partition", "limit"), [("", 1), ("", 3), (", k", 2)])
def test_top_n_keeps_the_first_rows_and_the_earlier_of_equals(order, key, partition, limit):
    rows, expected = draw(order + partition), []
    windows, late = by_window(rows)
    for end in sorted(windows):
        groups = defaultdict(list)
        for row in windows[end]:
            groups[partition and row["k"]].append(row)
        for group in groups.values():
            expected += [(row["id"], rank) for rank, row in enumerate(sorted(group, key=key)[:limit], start=1)]
    query = f"""SELECT id, rn FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY {BOUNDS} {partition} ORDER BY {order})
        AS rn FROM {hop("t")}) WHERE rn <= {limit}"""
    assert run(query, t=rows) == (expected, late)
    assert resumed(query, rows, 23) == expected


def test_top_n_holds_few_rows_of_a_long_window():
    query = f"""SELECT ms FROM TUMBLE(TABLE t, DESCRIPTOR(etime), INTERVAL '1' DAY)
        QUALIFY ROW_NUMBER() OVER (PARTITION BY {BOUNDS} ORDER BY ms DESC) <= 2"""
    driver = et.Driver(lambda stream: et.sql(query, t=timed(stream)))
    driver.push(pa.table({"ms": range(50_000)}))
    assert len(driver.snapshot()) < 10_000
    assert driver.finish() == [{"ms": 49_999}, {"ms": 49_998}]


def join(kind, other):
    return f"""SELECT a.id, b.id FROM {hop("t")} a {kind} JOIN {hop(other)} b
        ON a.window_start = b.window_start AND b.window_end = a.window_end AND a.k = b.k AND a.v < b.v"""


@pytest.mark.parametrize("kind", ["INNER", "LEFT", "RIGHT", "FULL"])
def test_a_join_pairs_the_rows_of_each_window(kind):
    left, right, expected = draw(kind), draw(kind * 2, count=200), []
    (lefts, left_late), (rights, right_late) = by_window(left), by_window(right)
    for end in {*lefts, *rights}:
        candidates = [(a, b) for a in lefts[end] for b in rights[end] if None not in (a["k"], a["v"], b["v"])]
        pairs = [(a["id"], b["id"]) for a, b in candidates if a["k"] == b["k"] and a["v"] < b["v"]]
        if kind in ("LEFT", "FULL"):
            pairs += [(a["id"], None) for a in lefts[end] if all(a["id"] != paired for paired, _ in pairs)]
        if kind in ("RIGHT", "FULL"):
            pairs += [(None, b["id"]) for b in rights[end] if all(b["id"] != paired for _, paired in pairs)]
        expected += pairs
    results, late = run(join(kind, "u"), t=left, u=right)
    assert (Counter(results), late) == (Counter(expected), left_late + right_late)


def test_a_join_carries_on_from_a_snapshot():
    rows = draw("join")
    assert resumed(join("FULL", "t"), rows, 23) == run(join("FULL", "t"), t=rows)[0]
