import enum
from collections import UserDict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import ClassVar
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ebbtide as et

ROWS = [
    {"time": datetime(2024, 5, 1, 9, 0, 1), "uid": "ann", "money": 5.0},
    {"time": datetime(2024, 5, 1, 9, 0, 2), "uid": "bob", "money": 2.5},
]
TABLE = pa.Table.from_pylist(ROWS)
Order = namedtuple("Order", ROWS[0])


@dataclass(slots=True)
class Record:
    time: datetime
    uid: str
    money: float
    currency: ClassVar[str] = "EUR"


def rows_of(data, **options):
    return et.stream(data, **options).collect().to_list()


FORMS = {
    "dicts": lambda: ROWS,
    "dicts in another order": lambda: [ROWS[0], dict(reversed(ROWS[1].items()))],
    "named tuples": lambda: [Order(**row) for row in ROWS],
    "dataclasses": lambda: (Record(**row) for row in ROWS),
    "columns": TABLE.to_pydict,
    "NumPy columns": lambda: {name: TABLE[name].to_numpy() for name in TABLE.column_names},
    "Arrow columns": lambda: {name: TABLE[name] for name in TABLE.column_names},
    "table": lambda: TABLE,
    "batch": lambda: TABLE.to_batches()[0],
    "list of batches": lambda: TABLE.to_batches(1),
    "generator of batches": lambda: iter(TABLE.to_batches(1)),
    "reader": TABLE.to_reader,
    "polars": lambda: pl.from_arrow(TABLE),
    "pandas": TABLE.to_pandas,
    "pandas by time": lambda: TABLE.to_pandas().set_index("time"),
    "pandas with row numbers": lambda: TABLE.to_pandas().set_axis([7, 3]),
    "duckdb": lambda: duckdb.from_arrow(TABLE),
    "result": lambda: et.stream(TABLE).collect(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_rows(form):
    assert rows_of(FORMS[form]()) == ROWS


def test_tuples_need_names():
    tuples = [tuple(row.values()) for row in ROWS]
    assert rows_of(tuples, names=list(ROWS[0])) == ROWS
    with pytest.raises(et.PlanError, match="names="):
        et.stream(tuples)


def test_arrow_data_is_not_copied():
    money = et.stream(TABLE).collect().to_arrow()["money"]
    assert money.chunk(0).buffers()[1].address == TABLE["money"].chunk(0).buffers()[1].address


@pytest.mark.parametrize(
    "value",
    [
        True,
        -(2**63),
        2**70,
        "é\0",
        b"\xff",
        Decimal("-12.50"),
        date(1, 1, 1),
        time(23, 59, 59, 999_999),
        timedelta(days=-3, microseconds=1),
        datetime.min,
        datetime.max,
        datetime(1969, 12, 31, 23, 59, 59, 1),
        datetime(2024, 5, 1, tzinfo=timezone(timedelta(hours=5, minutes=30))),
        [1, None],
        {"a": [{"b": "c"}], "d": None},
    ],
    ids=ascii,
)
def test_a_python_value_comes_back_equal(value):
    assert rows_of([{"v": value}, {"v": None}]) == [{"v": value}, {"v": None}]


def test_a_zone_and_a_repeated_hour_are_kept():
    second_time = datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    [row] = rows_of([{"at": second_time}])
    assert repr(row["at"]) == repr(second_time)


def test_values_of_numpy_pandas_and_enums_become_plain():
    colour = enum.Enum("Colour", {"RED": "red"}).RED
    row = {"n": np.int32(3), "at": np.datetime64("2024-05-01"), "na": pd.NA, "nat": pd.NaT, "colour": colour}
    assert rows_of([row]) == [{"n": 3, "at": datetime(2024, 5, 1), "na": None, "nat": None, "colour": "red"}]
    assert et.stream([{"at": pd.Timestamp(1)}]).collect().to_arrow()["at"][0].value == 1


def test_a_list_gets_the_types_that_fit_all_its_rows():
    rows = rows_of([{"n": 5, "id": 7, "gap": None}] * 1000 + [{"n": 2.5, "id": "007", "gap": "x", "new": 1}])
    assert repr(rows[0]) == repr({"n": 5.0, "id": "7", "gap": None, "new": None})
    assert rows[-1] == {"n": 2.5, "id": "007", "gap": "x", "new": 1}


@pytest.mark.parametrize("data", [[{"k": "a", "n": n} for n in (1, "lots", 2)], {"k": ["a"] * 3, "n": [1, "lots", 2]}])
def test_text_among_numbers_is_bad_only_where_a_number_is_needed(data):
    sums = et.stream(data).key_by("k").sum("n")
    with pytest.raises(et.DataError, match="row 2, column 'n', value 'lots'"):
        sums.collect()
    assert [row["n"] for row in sums.collect(on_bad_row="skip").to_list()] == [1, 3]
    assert [row["n"] for row in rows_of(data)] == ["1", "lots", "2"]


def test_results_before_a_bad_row_of_a_list_come_out_first():
    sums = iter(et.stream([{"k": "a", "n": n} for n in (1, 2, "lots")]).key_by("k").sum("n"))
    assert [next(sums)["n"], next(sums)["n"]] == [1, 3]
    with pytest.raises(et.DataError):
        next(sums)


def test_a_later_misfit_in_a_generator_names_schema():
    def amounts():
        return ({"n": n} for n in (5, 2.5))

    with pytest.raises(et.DataError, match=r"row 2.*schema=\{'n': float\}"):
        list(et.stream(amounts()))
    assert list(et.stream(amounts(), schema={"n": float})) == [{"n": 5.0}, {"n": 2.5}]


def test_a_key_that_the_job_does_not_use_may_come_and_go():
    rows = iter([ROWS[0] | {"note": 1}, ROWS[1] | {"note": "x", "extra": 2}])
    assert [row["money"] for row in et.stream(rows).with_event_time("time", delay=0).window_all("1m").sum("money")] == [
        7.5
    ]


def test_a_generator_may_reuse_its_dict():
    def counting():
        row = {}
        for row["n"] in range(3):
            yield row

    assert rows_of(counting()) == [{"n": 0}, {"n": 1}, {"n": 2}]


@pytest.mark.parametrize("make", [lambda *values: dict(zip("ab", values, strict=True)), lambda *values: values])
def test_a_generator_may_change_the_values_that_it_gave(make):
    def growing():
        items, tally = [], {}
        for tally["n"] in range(3):
            items.append(tally["n"])
            yield make(items, tally)

    rows = et.stream(growing(), names=["a", "b"]).collect().to_list()
    assert rows == [{"a": list(range(n + 1)), "b": {"n": n}} for n in range(3)]


def test_a_generator_may_change_an_object_that_can_be_hashed():
    @dataclass(eq=False)
    class Place:
        x: int = 0

    place = Place()
    assert rows_of({"place": place} for place.x in range(3)) == [{"place": {"x": x}} for x in range(3)]


@pytest.mark.parametrize("value", [[(1, 2)], [(1, np.int64(2))], {2, 1}, np.arange(2), bytearray(b"ab")], ids=repr)
def test_a_nested_value_reads_the_same_from_an_iterator_as_from_a_list(value):
    rows = [{"value": value, "unused": {}.keys()}]
    from_list, from_iterator = (et.stream(data).select("value").collect() for data in (rows, iter(rows)))
    assert from_iterator.to_arrow() == from_list.to_arrow()


@pytest.mark.parametrize("at", [1, 80])
def test_a_row_that_changes_while_it_is_read_shifts_no_column(at):
    class Meddling(tzinfo):
        def utcoffset(self, _):
            rows[at]["a"] = rows[at].pop("a")
            return timedelta(0)

    rows = [{"a": n, "t": datetime(2025, 1, 1, tzinfo=Meddling() if n == at else UTC)} for n in range(83)]
    rows.append({"t": rows[0]["t"]})
    assert [row["a"] for row in rows_of(rows)] == [*range(83), None]


def test_a_value_outlives_the_clearing_of_its_row():
    class Key(str):
        def __del__(self):
            rows[81].clear()

    class Fresh(UserDict):
        def __iter__(self):
            yield Key("a")

    size = 50_000_000
    rows = [*({"a": "x"} for _ in range(80)), Fresh(a="x"), {"a": "y" * size}]
    assert len(et.stream(rows).collect()[81]["a"]) == size


def test_the_rows_before_a_generators_exception_are_processed():
    def failing():
        yield from ({"t": n} for n in range(5))
        raise KeyError("gone")

    seen = []
    stream = et.stream(failing()).with_event_time("t", unit="s", delay=0).filter(lambda row: not seen.append(row))
    with pytest.raises(KeyError, match="gone"):
        list(stream.window_all("1h").count())
    assert len(seen) == 5


def test_a_row_that_makes_a_window_due_is_processed_before_the_next_is_asked_for():
    asked = []

    def ticks():
        for second in range(30):
            asked.append(second)
            yield {"time": second}

    next(iter(et.stream(ticks()).with_event_time("time", unit="s", delay=0).window_all("10s").count()))
    assert asked[-1] == 10


@pytest.mark.parametrize("form", ["dataclasses", "reader"])
def test_a_one_shot_input_raises_when_run_again(form):
    stream = et.stream(FORMS[form]())
    stream.collect()
    with pytest.raises(et.PlanError, match="used up"):
        stream.collect()


def test_a_duckdb_relation_is_streamed_afresh_by_each_run():
    numbers = et.stream(duckdb.sql("SELECT * FROM range(10_000_000_000)"))
    assert [next(iter(numbers)), next(iter(numbers))] == [{"range": 0}] * 2


def test_schema_converts_a_table_unless_a_value_would_change():
    assert rows_of(
        pa.table({"n": [1], "at": [datetime(2024, 5, 1, tzinfo=UTC)]}), schema={"n": str, "at": datetime}
    ) == [{"n": "1", "at": datetime(2024, 5, 1, tzinfo=UTC)}]
    with pytest.raises(et.DataError, match="column 'money'"):
        et.stream(TABLE, schema={"money": int})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("orders.csv", "read_csv"),
        (5, "got int"),
        ({"a": [1], "b": []}, "has 0 values"),
        (ROWS[0], "put rows in a list"),
    ],
)
def test_what_is_not_a_table_is_refused(data, message):
    with pytest.raises(et.PlanError, match=message):
        et.stream(data)


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(et.DataError, match="nested"):
        et.stream([{"v": loop}])


def test_relations_of_one_duckdb_connection_can_share_a_job():
    first, second = (et.stream(duckdb.sql(f"SELECT {n} n FROM range(1_200_000)")) for n in (1, 2))
    assert first.union(second).collect().to_polars()["n"].sum() == 3_600_000


def test_types_of_polars_that_arrow_lacks_are_read():
    frame = pl.DataFrame({"none": [None], "empty": [[]], "wide": pl.Series([2**70], dtype=pl.Int128)})
    assert rows_of(frame) == rows_of(frame.to_dict()) == [{"none": None, "empty": [], "wide": 2**70}]


def test_a_column_that_pandas_cannot_export_is_named():
    with pytest.raises(et.DataError, match="column mixed"):
        et.stream(pd.DataFrame({"mixed": [1, "a"]}))


def test_nan_among_text_is_missing():
    assert rows_of(pd.DataFrame({"k": ["a", None]}).to_dict("records")) == [{"k": "a"}, {"k": None}]


def test_any_sequence_is_a_row_given_names():
    assert rows_of(np.array([[1, 2]]), names=["a", "b"]) == [{"a": 1, "b": 2}]


def test_columns_of_one_name_need_other_names():
    table = pa.table([[1], [2]], names=["a", "a"])
    assert rows_of(table, names=["a", "b"]) == [{"a": 1, "b": 2}]
    with pytest.raises(et.PlanError, match="several columns are called 'a'"):
        et.stream(table)


def test_a_list_of_tables_gets_the_types_that_fit_them_all():
    tables = [pa.table({"n": [1], "k": [None]}), pa.table({"n": [2.5], "k": ["a"]})]
    assert rows_of(tables) == [{"n": 1.0, "k": None}, {"n": 2.5, "k": "a"}]


@pytest.mark.parametrize(
    ("first", "later"), [(7, "007"), (0.5, 2**53 + 1), (datetime(2024, 5, 1), datetime(2024, 5, 1, tzinfo=UTC))]
)
def test_a_later_batch_is_never_changed_to_fit(first, later):
    with pytest.raises(et.DataError, match="column 'v'"):
        rows_of(pa.table({"v": [value]}) for value in (first, later))


def test_an_object_that_turns_out_to_be_used_up_raises():
    class Once:
        __arrow_c_stream__ = TABLE.to_reader().__arrow_c_stream__

    stream = et.stream(Once())
    assert len(stream.collect()) == 2
    with pytest.raises(et.PlanError, match="used up"):
        stream.collect()


@pytest.mark.parametrize("bad", [None, {"t": None, "n": 1}, {"t": "soon", "n": 1}, {"t": 1, "n": "lots"}])
def test_a_bad_first_row_of_a_generator_spoils_no_other(bad):
    timed = et.stream(iter([bad, {"t": 1, "n": 2}])).with_event_time("t", unit="s", delay=0)
    assert [row["n"] for row in timed.window_all("1m").sum("n").rows(on_bad_row="skip")] == [2]


@pytest.mark.parametrize(
    "odd", [pl.Series([None]), pl.Series([[]]), pl.Series([2**70], dtype=pl.Int128), pl.Series([1])]
)
def test_batches_of_polars_may_have_types_that_arrow_lacks(odd):
    frame = pl.DataFrame({"n": [1], "odd": odd})
    assert rows_of(frame.lazy().collect_batches()) == frame.to_dicts()
