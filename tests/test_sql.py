"""What `et.sql` takes as a table, the plans that it builds, and what it refuses."""

from datetime import datetime, timedelta

import pyarrow as pa
import pytest

import ebbtide as et

TEN = "INTERVAL '10' SECOND"
TUMBLE = f"TABLE(TUMBLE(TABLE t, DESCRIPTOR(etime), {TEN}))"
BOUNDS = "window_start, window_end"
TOTALS = f"SELECT uid, SUM(qty) AS total FROM t GROUP BY uid, TUMBLE(etime, {TEN})"
ROWS = [
    {"etime": datetime(2025, 1, 1, 0, 0, second), "uid": uid, "qty": qty}
    for second, uid, qty in [(1, "a", 1), (2, "b", 2), (12, "a", 4), (3, "a", 8)]
]


def timed():
    return et.stream(ROWS).with_event_time("etime", delay=0)


def values(stream):
    return [tuple(row.values()) for row in stream.collect()]


@pytest.mark.parametrize(
    "table",
    [lambda: ROWS, lambda: pa.Table.from_pylist(ROWS), lambda: iter(ROWS), lambda: et.stream(ROWS).map(dict)],
    ids=["list", "arrow", "iterator", "map"],
)
def test_a_table_with_no_declared_time_has_no_late_rows(table):
    assert values(et.sql(TOTALS, t=table())) == [("a", 9), ("b", 2), ("a", 4)]


def test_a_table_that_the_query_does_not_name_is_not_read():
    unused = iter(ROWS)
    assert len(values(et.sql(TOTALS, t=iter(ROWS), other=unused))) == 3
    assert list(unused) == ROWS


def test_a_driver_without_a_schema_plans_at_its_first_row_and_can_be_restored():
    def job(rows):
        return et.sql(TOTALS, t=rows.with_event_time("etime", delay=0))

    driver = et.Driver(job)
    assert driver.push(ROWS[:2]) == []
    restored = et.Driver(job, snapshot=driver.snapshot())
    assert restored.push(ROWS[2]) == [{"uid": "a", "total": 1}, {"uid": "b", "total": 2}]


@pytest.mark.parametrize(
    "query",
    [TOTALS, f"SELECT uid, SUM(qty) FROM (SELECT uid, qty, {BOUNDS} FROM {TUMBLE}) GROUP BY uid, {BOUNDS}"],
    ids=["group window", "table function"],
)
def test_an_aggregate_is_one_window_step_that_copies_no_rows(query):
    plan = et.sql(query, t=timed()).explain()
    assert plan.count("key_by(uid).window(tumbling(10s))") == 1
    assert "assign" not in plan


def test_a_repeated_subquery_runs_once():
    counts = f"(SELECT {BOUNDS}, COUNT(*) AS n FROM {TUMBLE} GROUP BY {BOUNDS})"
    with pytest.warns(et.LateRowsWarning):
        result = et.sql(f"SELECT a.n, b.n FROM {counts} a JOIN {counts} b USING ({BOUNDS})", t=timed()).collect()
    assert (result.to_list(), result.stats.rows_late) == ([{"n": 2, "n0": 2}, {"n": 1, "n0": 1}], 1)


def test_a_late_row_counts_once_however_many_grouping_sets_there_are():
    with pytest.warns(et.LateRowsWarning):
        result = et.sql(f"SELECT COUNT(*) FROM {TUMBLE} GROUP BY {BOUNDS}, CUBE (uid, qty)", t=timed()).collect()
    assert result.late.to_list() == ROWS[3:]


def test_results_of_either_api_can_be_windowed_by_the_other():
    by_key = et.stream(ROWS).key_by("uid").window("10s").sum("qty")
    assert values(et.sql(f"SELECT MAX(qty) FROM t GROUP BY {BOUNDS}", t=by_key)) == [(9,), (4,)]
    assert values(et.sql(TOTALS, t=ROWS).window_all("1m").sum("total").select("total")) == [(15,)]


def test_union_all_matches_columns_by_position():
    query = f"""SELECT SUM(n) FROM (SELECT etime, qty AS n FROM t UNION ALL SELECT etime, -1 FROM t)
        GROUP BY TUMBLE(etime, {TEN})"""
    assert values(et.sql(query, t=ROWS)) == [(8,), (3,)]


def test_sides_of_a_join_may_count_time_in_different_units():
    coarse = pa.Table.from_pylist(ROWS, pa.schema({"etime": "timestamp[ms]", "uid": "string", "qty": "int32"}))
    query = f"SELECT a.qty FROM {TUMBLE} a JOIN {TUMBLE.replace('TABLE t', 'TABLE u')} b USING (qty, {BOUNDS})"
    assert values(et.sql(query, t=ROWS, u=coarse)) == [(1,), (2,), (8,), (4,)]


def test_a_join_keeps_a_window_open_for_its_slower_input():
    query = f"SELECT a.qty, b.qty FROM {TUMBLE} a JOIN {TUMBLE.replace('TABLE t', 'TABLE u')} b USING (uid, {BOUNDS})"

    def job(t, u):
        return et.sql(query, t=t.with_event_time("etime", delay=0), u=u.with_event_time("etime", delay=0))

    driver = et.Driver(job)
    assert driver.push(u=ROWS[0]) + driver.push(t=ROWS) == []
    assert driver.push(u=ROWS[2]) == [{"qty": 1, "qty0": 1}, {"qty": 8, "qty0": 1}]


@pytest.mark.parametrize("time", ["proctime", "PROCTIME()"])
def test_windows_of_processing_time_fire_by_the_clock(time):
    inner = f"SELECT TUMBLE_PROCTIME({time}, {TEN}) AS pt, COUNT(*) AS n FROM t GROUP BY TUMBLE({time}, {TEN})"
    query = f"SELECT SUM(n) AS n FROM ({inner}) GROUP BY TUMBLE(pt, INTERVAL '1' MINUTE)"
    driver = et.Driver(lambda rows: et.sql(query, t=rows.with_processing_time()))
    assert driver.push(ROWS) + driver.advance_clock("15s") + driver.push(ROWS) + driver.advance_clock("15s") == []
    assert driver.advance_clock("30s") == [{"n": 8}]


def test_a_window_size_may_be_a_parameter():
    query = "SELECT TUMBLE_END(etime, :size), COUNT(*) FROM t GROUP BY TUMBLE(etime, :size)"
    assert values(et.sql(query, params={"size": timedelta(minutes=1)}, t=ROWS)) == [(datetime(2025, 1, 1, 0, 1), 4)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT uid, ^qyt FROM t", "Did you mean 'qty'"),
        ("SELECT ^UID FROM t", "Did you mean 'uid'"),
        ("SELECT ^UPER(uid) FROM t", "Did you mean UPPER"),
        ("SELECT ^x.uid FROM t", "no table in FROM is called 'x'"),
        ("SELECT uid FROM ^orders", "no table 'orders'"),
        ("SELECT uid\nFROM t WHERE qty > 1 AND ^uid + 1 > 2", "uid is STRING"),
        ("SELECT uid FROM t WHERE ^qty", "cannot be a condition"),
        ('SELECT uid FROM t WHERE uid = ^"a"', "write text as 'a'"),
        ("SELECT uid FROM t WHERE ^etime > 'noon'", "not a TIMESTAMP"),
        ("SELECT uid FROM t WHERE qty = ^:least", "params="),
        ("SELECT uid FROM t WHERE ^SUM(qty) > 1", "use HAVING"),
        ("SELECT uid FROM t WHERE (qty > 1^", "expected \\), found the end"),
        ("SELECT uid FROM t ^ORDER BY uid", "no ORDER BY"),
        ("SELECT uid FROM t ^LIMIT 3", "LIMIT"),
        ("SELECT uid FROM t UNION ^SELECT uid FROM t", "UNION ALL"),
        ("SELECT uid FROM t; ^SELECT uid FROM t", "expected the end"),
        ("^CREATE TABLE u (a INT)", "each table as a keyword"),
        ("^SELECT DISTINCT uid FROM t", "never complete"),
        ("^SELECT COUNT(*) FROM t", "never complete"),
        (f"^SELECT COUNT(*) FROM {TUMBLE} GROUP BY window_end", "both window_start and window_end"),
        (f"SELECT ^qty FROM t GROUP BY uid, TUMBLE(etime, {TEN})", "add it to GROUP BY"),
        (f"SELECT ^SUM(uid) FROM t GROUP BY TUMBLE(etime, {TEN})", "uid"),
        (f"SELECT COUNT(*) FROM t GROUP BY ^TUMBLE(qty, {TEN})", "use etime"),
        ("SELECT COUNT(*) FROM t GROUP BY TUMBLE(etime, ^10)", "INTERVAL"),
        (f"SELECT ^HOP_END(etime, {TEN}) FROM t GROUP BY TUMBLE(etime, {TEN})", "same arguments"),
        (f"SELECT * FROM ^TUMBEL(TABLE t, DESCRIPTOR(etime), {TEN})", "Did you mean TUMBLE"),
        (f"SELECT * FROM ^HOP(TABLE t, DESCRIPTOR(etime), {TEN})", "SIZE is missing"),
        (f"SELECT * FROM TUMBLE(TABLE t PARTITION BY ^uid, DESCRIPTOR(etime), {TEN})", "only SESSION"),
        (f"SELECT ^uid FROM {TUMBLE} a JOIN {TUMBLE} b USING ({BOUNDS})", "as in a.uid"),
        (f"SELECT a.uid FROM {TUMBLE} a JOIN {TUMBLE} b ON ^a.uid = b.uid", "both bounds"),
        ("SELECT a.uid FROM t a JOIN t b ON ^a.uid = b.uid", "only rows in windows"),
        ("SELECT ^SUM(qty) OVER (ORDER BY etime ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING) FROM t", "CURRENT ROW"),
        ("SELECT ^SUM(qty) OVER (PARTITION BY uid) FROM t", "ORDER BY the time"),
        ("SELECT ^SUM(qty) OVER w FROM t", "no window w"),
        ("SELECT ^RANK() OVER (ORDER BY etime) FROM t", "ROW_NUMBER"),
        ("SELECT ^UPPER(DISTINCT uid) FROM t", "not an aggregate"),
        ("SELECT ^LISTAGG(uid ORDER BY qty) OVER (ORDER BY etime) FROM t", "not supported"),
    ],
)
def test_a_mistake_is_raised_at_once_with_its_place(query, message):
    *lines, before = query[: query.index("^")].split("\n")
    with pytest.raises(et.SqlError, match=message) as raised:
        et.sql(query.replace("^", ""), t=timed())
    assert f"line {len(lines) + 1}, column {len(before) + 1}:" in str(raised.value)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT " + "(" * 100_000 + "1" + ")" * 100_000 + " FROM t",
        "SELECT " + "qty + " * 100_000 + "1 FROM t",
        "SELECT " + "qty + " * 9_000 + "1 FROM t",
        "SELECT qty" + " IS NULL" * 4_000 + " FROM t",
        "SELECT " + "NOT " * 5_000 + "TRUE FROM t",
        "SELECT " + "(" * 40 + "qty" + " BETWEEN 1 AND 2)" * 40 + " FROM t",
        "SELECT " + "CAST(" * 40 + "qty FROM t",
        "SELECT " + "CASE WHEN " * 40 + "qty FROM t",
        "SELECT " + "POSITION(" * 40 + "qty FROM t",
        "SELECT * FROM " + "(" * 45 + "t t t" + ")" * 45,
        "SELECT * FROM " + "(SELECT * FROM " * 1_000 + "t" + ")" * 1_000,
        f"SELECT COUNT(*) FROM {TUMBLE} GROUP BY {BOUNDS}, CUBE ({', '.join(['uid'] * 40)})",
    ],
    ids=lambda query: query[:30],
)
def test_a_query_past_a_limit_is_refused(query):
    with pytest.raises(et.SqlError):
        et.sql(query, t=timed())


def test_long_flat_expressions_are_within_the_limits():
    alternatives = " OR ".join(f"qty = {n}" for n in range(2, 2_000))
    listed = ", ".join(map(str, range(20_000)))
    query = f"SELECT {' + '.join(['qty'] * 190)} FROM t WHERE ({alternatives}) AND qty IN ({listed})"
    assert values(et.sql(query, t=ROWS)) == [(380,), (760,), (1520,)]


def test_array_agg_keeps_nulls_unless_told_to_ignore_them():
    lists = "ARRAY_AGG(x), ARRAY_AGG(DISTINCT x), ARRAY_AGG(x IGNORE NULLS), ARRAY_AGG(x) FILTER (WHERE qty > 1)"
    query = f"SELECT {lists} FROM (SELECT *, NULLIF(uid, 'b') AS x FROM t) GROUP BY TUMBLE(etime, INTERVAL '1' DAY)"
    assert values(et.sql(query, t=ROWS)) == [(["a", None, "a", "a"], ["a", None], ["a", "a", "a"], [None, "a", "a"])]
    nothing = f"SELECT ARRAY_AGG(uid) FILTER (WHERE uid = 'b') FROM t GROUP BY TUMBLE(etime, {TEN})"
    assert values(et.sql(nothing, t=ROWS)) == [(["b"],), (None,)]


def test_the_variance_of_decimals_is_a_decimal():
    query = "SELECT VAR_POP(CAST(qty AS DECIMAL(5, 2))) AS v FROM t GROUP BY TUMBLE(etime, INTERVAL '1' DAY)"
    column = et.sql(query, t=ROWS).collect().to_arrow()["v"]
    assert (column.type, str(column[0])) == (pa.decimal128(38, 6), "7.187500")


def test_an_unbounded_frame_by_processing_time_ends_at_its_own_row():
    assert values(et.sql("SELECT SUM(qty) OVER (ORDER BY PROCTIME()) FROM t", t=ROWS)) == [(1,), (3,), (7,), (15,)]


def test_a_long_run_of_the_word_table_is_refused():
    with pytest.raises(et.SqlError, match="levels deep"):
        et.sql(f"SELECT {'TABLE ' * 5000} t FROM t", t=ROWS)


def test_a_mistake_within_case_is_pointed_at():
    with pytest.raises(et.SqlError, match="expected THEN, found THAN"):
        et.sql("SELECT CASE WHEN qty > 1 THAN 2 END FROM t", t=ROWS)


def test_agg_takes_a_formula_of_aggregates():
    windows = timed().window_all("10s").allowed_lateness("1m")
    result = windows.agg(qty="SUM(qty) / COUNT(*)", n=et.count(), spread="MAX(qty) - MIN(qty)").collect()
    assert result.to_arrow().column_names[2:] == ["qty", "n", "spread", "firing"]
    assert [tuple(row.values())[2:] for row in result.latest()] == [(11 / 3, 3, 7, 1), (4.0, 1, 0, 0)]
    with pytest.raises(et.SqlError, match="takes aggregates"):
        windows.agg(qty="SUM(qty) + qty")
