"""Scalar expressions. Values and types are those that Flink 2.4 gives, except where a test says otherwise."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal as D
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

import ebbtide as et

NOON = datetime(2023, 11, 14, 22, 13, 21, 234000)
ROWS = pa.table(
    {
        "qty": [7, -7, None],
        "money": [2.5, -2.675, None],
        "pid": ["p1", "Ünï ß", None],
        "etime": pa.array([NOON, datetime(1969, 12, 31, 23, 59, 59, 500000), None], "timestamp[ms]"),
    }
)


def column(expression, table=ROWS, **params):
    return et.sql(f"SELECT {expression} FROM t", params=params, t=table).collect().to_arrow().column(0)


@pytest.mark.parametrize(
    ("expression", "kind", "values"),
    [
        ("qty / 2", "int64", [3, -3]),
        ("MOD(qty, -4)", "int32", [3, -3]),
        ("qty % 4", "int32", [3, -3]),
        ("MOD(qty, 2.5)", "decimal128(2, 1)", [D("2.0"), D("-2.0")]),
        ("qty * 1.5", "decimal128(22, 1)", [D("10.5"), D("-10.5")]),
        ("qty + 0.25", "decimal128(22, 2)", [D("7.25"), D("-6.75")]),
        ("qty / 1.5", "decimal128(26, 6)", [D("4.666667"), D("-4.666667")]),
        ("qty * 100.0 / qty", "decimal128(38, 15)", [100, 100]),
        ("money * 0.5", "double", [1.25, -1.3375]),
        ("money / 0", "double", [math.inf, -math.inf]),
        ("CAST(qty AS SMALLINT) + CAST(qty AS TINYINT)", "int16", [14, -14]),
        ("ABS(qty * 1.5)", "decimal128(22, 1)", [D("10.5"), D("10.5")]),
        ("SIGN(money)", "double", [1, -1]),
        ("POWER(qty, 2)", "double", [49, 49]),
        ("ROUND(money)", "double", [3, -3]),
        ("ROUND(money, 2)", "double", [2.5, -2.68]),
        ("ROUND(qty, -1)", "int64", [10, -10]),
        ("ROUND(qty * 1.25, 1)", "decimal128(23, 1)", [D("8.8"), D("-8.8")]),
        ("TRUNCATE(money, 1)", "double", [2.5, -2.6]),
        ("FLOOR(money)", "double", [2, -3]),
        ("CEIL(qty * 1.5)", "decimal128(22, 0)", [11, -10]),
        ("CAST(money AS BIGINT)", "int64", [2, -2]),
        ("CAST(qty * 1.5 AS INT)", "int32", [10, -10]),
        ("CAST(money AS DECIMAL(10, 2))", "decimal128(10, 2)", [D("2.50"), D("-2.68")]),
        ("CAST(money / 10000 AS STRING)", "string", ["2.5E-4", "-2.675E-4"]),
        ("CAST(CAST(qty AS DOUBLE) AS STRING)", "string", ["7.0", "-7.0"]),
        ("CAST(qty > 1 AS STRING)", "string", ["TRUE", "FALSE"]),
        ("CAST(etime AS STRING)", "string", ["2023-11-14 22:13:21.234", "1969-12-31 23:59:59.500"]),
        ("CAST(pid AS CHAR(3))", "string", ["p1 ", "Ünï"]),
        ("CAST(etime AS DATE)", "date32[day]", [date(2023, 11, 14), date(1969, 12, 31)]),
        ("CAST(etime AS TIME)", "time32[s]", [time(22, 13, 21), time(23, 59, 59)]),
        ("CAST(' ' || CAST(money AS STRING) AS INT)", "int32", [2, -2]),
        ("TRY_CAST(pid AS INT)", "int32", [None, None]),
        ("CONCAT(pid, '-', pid)", "string", ["p1-p1", "Ünï ß-Ünï ß"]),
        ("INSTR(pid, '1')", "int32", [2, 0]),
        ("LOCATE('ß', pid)", "int32", [0, 5]),
        ("HASH_CODE(LEFT(pid, 2))", "int32", [112 * 31 + 49, 220 * 31 + 110]),
        ("FROM_UNIXTIME(qty)", "string", ["1970-01-01 00:00:07", "1969-12-31 23:59:53"]),
        ("FROM_UNIXTIME(qty, 'mm:ss')", "string", ["00:07", "59:53"]),
        ("UNIX_TIMESTAMP(CAST(etime AS STRING))", "int64", [1700000001, -1]),
        ("SECOND(CAST(etime AS TIMESTAMP_LTZ(3)) + INTERVAL -'3' SECOND)", "int64", [18, 56]),
        ("(qty, pid) IN ((7, 'p1'), (-7, 'p1'))", "bool", [True, False]),
        ("UPPER(pid)", "string", ["P1", "ÜNÏ SS"]),
        ("CHAR_LENGTH(pid)", "int32", [2, 5]),
        ("POSITION('ß' IN pid)", "int32", [0, 5]),
        ("SUBSTRING(pid FROM 2)", "string", ["1", "nï ß"]),
        ("SUBSTRING(pid, 0, 2)", "string", ["p1", "Ün"]),
        ("SUBSTRING(pid, -3, 2)", "string", ["", "ï "]),
        ("SUBSTRING(pid, 1, qty)", "string", ["p1", None]),
        ("TRIM(LEADING 'p' FROM pid)", "string", ["1", "Ünï ß"]),
        ("LPAD(pid, 4, '*')", "string", ["**p1", "Ünï "]),
        ("RIGHT(pid, 3)", "string", ["p1", "ï ß"]),
        ("SPLIT_INDEX(pid, ' ', 1)", "string", [None, "ß"]),
        ("pid LIKE 'p_'", "bool", [True, False]),
        ("pid || '\\' LIKE 'p1\\'", "bool", [True, False]),
        ("pid || '%' LIKE 'p1!%' ESCAPE '!'", "bool", [True, False]),
        ("qty IN (7, NULL)", "bool", [True, None]),
        ("qty NOT IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10)", "bool", [False, True]),
        ("qty IN (1, 2, 3, 4, 5, 6, 7, 8, 9, NULL)", "bool", [True, None]),
        ("qty NOT BETWEEN 1 AND 7", "bool", [False, True]),
        ("money * 0 = 0", "bool", [True, True]),
        ("etime > '2023-11-14 22:13:21'", "bool", [True, False]),
        ("NULLIF(qty, 7)", "int64", [None, -7]),
        ("GREATEST(qty, 3)", "int64", [7, 3]),
        ("EXTRACT(DOW FROM etime)", "int64", [3, 4]),
        ("EXTRACT(MILLISECOND FROM etime)", "int64", [234, 500]),
        ("EXTRACT(EPOCH FROM etime)", "int64", [1_700_000_001, -1]),
        ("HOUR(etime)", "int64", [22, 23]),
        ("FLOOR(etime TO WEEK)", "timestamp[ms]", [datetime(2023, 11, 12), datetime(1969, 12, 28)]),
        ("CEIL(etime TO MONTH)", "timestamp[ms]", [datetime(2023, 12, 1), datetime(1970, 1, 1)]),
        ("TIMESTAMPDIFF(SECOND, etime, etime + qty * INTERVAL '1.5' SECOND)", "int32", [10, -10]),
        ("TIMESTAMPDIFF(MONTH, etime, TIMESTAMPADD(QUARTER, qty, etime))", "int32", [21, -21]),
        ("TIMESTAMPDIFF(SECOND, etime, etime - INTERVAL '1 02:03:04' DAY TO SECOND)", "int32", [-93784, -93784]),
        ("DATE_FORMAT(etime, 'yy/M/d''T''h a EEE SS')", "string", ["23/11/14T10 PM Tue 23", "69/12/31T11 PM Wed 50"]),
    ],
)
def test_value_and_type_and_that_null_gives_null(expression, kind, values):
    result = column(expression)
    assert (str(result.type), result.to_pylist()) == (kind, [*values, None])


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("CASE WHEN qty > 3 THEN 1 ELSE 2.5 END", [1, D("2.5"), D("2.5")]),
        ("CASE qty WHEN 7 THEN 'a' WHEN -7 THEN 'bc' END", ["a", "bc", None]),
        ("COALESCE(qty, money, 0)", [7.0, -7.0, 0.0]),
        ("CONCAT_WS('-', pid, 'x')", ["p1-x", "Ünï ß-x", "x"]),
        ("pid IS DISTINCT FROM 'p1'", [False, True, True]),
        ("(qty > 3) IS NOT FALSE", [True, False, True]),
        ("qty > 3 OR TRUE", [True, True, True]),
        ("qty > 3 AND NULL", [None, False, None]),
        ("1.0 / 3", [D("0.333333333333")] * 3),
    ],
)
def test_what_may_give_a_value_for_null(expression, values):
    assert column(expression).to_pylist() == values


@pytest.mark.parametrize(
    ("expression", "values"),
    [
        ("CASE WHEN qty <> 7 THEN 14 / (qty - 7) ELSE 0 END", [0, -1, 0]),
        ("CASE WHEN qty = 7 THEN 0 WHEN 14 / (qty - 7) < 0 THEN 1 END", [0, 1, None]),
        ("CASE WHEN qty > 100 THEN 1 / 0 END", [None, None, None]),
        ("qty <> 7 AND 14 / (qty - 7) < 0", [False, True, None]),
        ("qty = 7 OR 14 / (qty - 7) > 0", [True, False, None]),
        ("COALESCE(qty, CAST(pid AS INT))", [7, -7, None]),
    ],
)
def test_a_branch_cannot_fail_on_rows_that_do_not_take_it(expression, values):
    assert column(expression).to_pylist() == values


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / (qty - 7)", "division by zero"),
        ("1.5 / (qty - 7)", "division by zero"),
        ("qty * 9223372036854775807", "wider type"),
        ("CAST(pid AS INT)", "'p1' does not fit INT"),
        ("CAST(qty * 1000000000 AS INT)", "'7000000000' does not fit INT"),
        ("LPAD(pid, 1000000000, 'x')", "at most"),
    ],
)
def test_a_value_that_cannot_be_computed_raises_where_flink_may_wrap(expression, message):
    with pytest.raises(et.DataError, match=message):
        column(expression)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str)
@pytest.mark.parametrize(
    "expression", ["pid = 'p1'", "pid < LOWER(pid)", "pid LIKE 'p%'", "pid IN ('a', 'p1')", "COALESCE(pid, 'x') || pid"]
)
def test_every_encoding_of_text_gives_the_same(expression, kind):
    encoded = ROWS.set_column(2, "pid", ROWS["pid"].cast(kind))
    assert column(expression, encoded).to_pylist() == column(expression).to_pylist()


def test_times_with_a_zone_are_read_on_its_clocks():
    paris = pa.table({"t": pa.array([datetime(2024, 3, 31, 22, 30, tzinfo=UTC)], pa.timestamp("us", "Europe/Paris"))})
    query = (
        "SELECT HOUR(t), DATE_FORMAT(t, 'dd HH'), CAST(t AS DATE), FLOOR(t TO DAY), t > '2024-04-01 00:15:00' FROM p"
    )
    [row] = et.sql(query, p=paris).collect().to_list()
    midnight = datetime(2024, 4, 1, tzinfo=ZoneInfo("Europe/Paris"))
    assert list(row.values()) == [0, "01 00", date(2024, 4, 1), midnight, True]


def test_the_fluent_api_divides_as_python_does():
    stream = et.stream(ROWS).select("etime", half="qty / 2", scaled="qty * 1.5")
    assert stream.select("half", "scaled").collect().to_list()[0] == {"half": 3.5, "scaled": 10.5}
    means = (
        et.stream({"t": [NOON] * 2, "n": [1, 2]})
        .window_all("1s")
        .agg(mean="AVG(n)", big="COUNT(*) FILTER (WHERE n > 1)")
    )
    assert means.select("mean", "big").collect().to_list() == [{"mean": 1.5, "big": 1}]


def test_whole_numbers_inferred_from_text_are_not_truncated(tmp_path):
    (tmp_path / "t.csv").write_text("t,qty\n2024-01-01 00:00:00,1\n2024-01-01 00:00:01,2\n")
    query = """SELECT AVG(qty), SUM(qty + 0) / COUNT(*), CAST(SUM(qty) AS INT) / 2
        FROM t GROUP BY TUMBLE(t, INTERVAL '1' DAY)"""
    [row] = et.sql(query, t=et.read_csv(tmp_path / "t.csv")).collect().to_list()
    assert list(row.values()) == [1.5, 1.5, 1]


def test_with_columns_replaces_in_place_and_sees_only_its_input():
    stream = et.stream({"a": [1], "b": [2]}).with_columns(c="a + b", a="b", b="a")
    assert [list(row.items()) for row in stream] == [[("a", 2), ("b", 1), ("c", 3)]]


def test_a_parameter_is_a_value_and_never_text_of_the_query():
    hostile = "' OR 1 = 1 --"
    assert column(":text", text=hostile).to_pylist() == [hostile] * 3
    assert column("pid = :text", text=hostile).to_pylist() == [False, False, None]


@pytest.mark.parametrize(
    ("expression", "value", "values"),
    [
        ("qty + :p", 1, [8, -6, None]),
        ("qty * :p", D("0.5"), [D("3.5"), D("-3.5"), None]),
        ("qty = :p", None, [None] * 3),
        ("etime >= :p", NOON, [True, False, None]),
        ("etime + :p > :p + TIMESTAMP '2000-01-01 00:00:00'", timedelta(hours=1), [True, False, None]),
        ("qty IN (:p)", [7, 8], [True, False, None]),
        ("qty IN (:p)", [], [False] * 3),
        ("pid LIKE :p", "p%", [True, False, None]),
    ],
)
def test_parameters_keep_their_types(expression, value, values):
    assert column(expression, p=value).to_pylist() == values


def test_a_field_of_a_missing_object_is_null():
    objects = pa.StructArray.from_arrays([pa.array([1, 2, None])], ["n"], mask=pa.array([False, True, False]))
    stream = et.stream(pa.table({"o": objects}))
    assert stream.select(n="o.n + 1").collect() == [{"n": 2}, {"n": None}, {"n": None}]
    with pytest.raises(et.PlanError, match="cannot have a field 'x'"):
        stream.select(n="o.n.x")
