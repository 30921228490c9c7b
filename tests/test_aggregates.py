"""Every native aggregate, through the public interface, against the same rule in plain Python."""

import random
import statistics
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
import window_model
from test_window_model import KINDS, random_rows, random_rule, table_of, windows_of

import ebbtide as et

pytestmark = pytest.mark.filterwarnings("ignore::ebbtide.LateRowsWarning")


def needing(least, function):
    return lambda values: function(values) if len(values) >= least else None


def quartile(values):
    return statistics.quantiles(values, method="inclusive")[0]


MODELS = {
    "sum": (et.sum("value"), needing(1, sum)),
    "min": (et.min("value"), needing(1, min)),
    "max": (et.max("value"), needing(1, max)),
    "mean": (et.mean("value"), needing(1, statistics.fmean)),
    "count": (et.count("value"), len),
    "distinct": (et.count_distinct("value"), lambda values: len(set(values))),
    "first": (et.first("value"), needing(1, lambda values: values[0])),
    "last": (et.last("value"), needing(1, lambda values: values[-1])),
    "std": (et.std("value"), needing(2, statistics.stdev)),
    "var": (et.var("value"), needing(2, statistics.variance)),
    "quartile": (et.quantile("value", 0.25), needing(1, quartile)),
    "list": (et.collect_list("value"), list),
    "filtered": ("COUNT(*) FILTER (WHERE value > 2)", lambda values: sum(value > 2 for value in values)),
    "once": ("SUM(DISTINCT value)", needing(1, lambda values: sum(set(values)))),
}


def cases(kind):
    """Windowed streams, each with its rows' values and the indexes of the rows in each firing."""
    rng = random.Random(kind)
    for _ in range(12):
        rule, rows = random_rule(rng, kind), random_rows(rng, 60, ["a", "b", None], pace=1)
        values = [rng.choice([None, *range(-3, 7)]) for _ in rows]
        table = table_of([(time, key, value) for (time, key, _), value in zip(rows, values, strict=True)], 7)
        results, _ = window_model.run(rule, [(time, key, index) for index, (time, key, _) in enumerate(rows)])
        firings = {}
        for _, key, start, end, indexes in results:
            firings.setdefault((key, start, end), []).append(indexes)
        yield windows_of(rule, et.stream(table)), values, firings


def paired(stream, firings):
    """Each result row, with the indexes that the model gives its firing."""
    left = {pane: list(indexes) for pane, indexes in firings.items()}
    for row in stream.collect():
        bounds = [(row[name] - datetime(1970, 1, 1)) // timedelta(milliseconds=1) for name in row if "window" in name]
        yield row, left[row["key"], *bounds].pop(0)
    assert not any(left.values())


@pytest.mark.parametrize("kind", KINDS)
def test_every_aggregate_equals_the_model(kind):
    for windowed, values, firings in cases(kind):
        for row, indexes in paired(windowed.agg(**{name: call for name, (call, _) in MODELS.items()}), firings):
            present = [values[index] for index in indexes if values[index] is not None]
            for name, (_, model) in MODELS.items():
                assert row[name] == pytest.approx(model(present), abs=1e-9), (name, present)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("choose", [min, max])
def test_the_first_row_to_arrive_wins_a_tie(kind, choose):
    for windowed, values, firings in cases(kind):
        for row, indexes in paired(getattr(windowed, f"{choose.__name__}_by")("value"), firings):
            present = [index for index in indexes if values[index] is not None]
            assert row["index"] == choose(present, key=values.__getitem__, default=None)


def timed(values):
    return et.stream({"time": list(range(len(values))), "x": values}).with_event_time("time", unit="s", delay=0)


@pytest.mark.parametrize(
    "windows",
    [lambda rows: rows.window_all(et.sliding("9s", every="1s")), lambda rows: rows.count_window_all(9, every=1)],
)
def test_a_huge_value_leaves_no_trace_once_it_has_left_the_window(windows):
    rows = windows(timed([1e300, *[0.1] * 40, *[0.0] * 40])).agg(n=et.count(), var=et.var("x"), sum=et.sum("x"))
    full = [row for row in rows if row["n"] == 9]
    assert {row["var"] for row in full[1:33]} == {0.0}
    assert {row["sum"] for row in full[41:]} == {0.0}


def test_an_integer_sum_raises_only_if_its_total_overflows():
    most = 2**63 - 1
    assert timed([most, most, -most]).window_all("1m").sum("x").collect().to_list()[0]["x"] == most
    with pytest.raises(et.DataError, match=r"sum\(x\) overflows"):
        timed([most, 1]).window_all("1m").sum("x").collect()


@pytest.mark.parametrize(
    ("values", "function", "expected", "kind"),
    [
        (pa.array([100, 100], "int8"), "sum", 200, pa.int64()),
        (pa.array([1.5, 2.0], "float32"), "max", 2.0, pa.float32()),
        (pa.array([True, False, True]), "sum", 2, pa.int64()),
        (pa.array([Decimal("0.10"), Decimal("0.20")]), "sum", Decimal("0.30"), pa.decimal128(38, 2)),
        (pa.array([Decimal("0.10"), Decimal("0.40")]), "mean", 0.25, pa.float64()),
        (pa.array([timedelta(1), timedelta(3)]), "mean", timedelta(2), pa.duration("us")),
        (pa.array([date(2025, 1, 2), date(2025, 1, 1)]), "min", date(2025, 1, 1), pa.date32()),
        (pa.array(["b", "é", "a"]).dictionary_encode(), "max", "é", pa.string()),
    ],
)
def test_result_types(values, function, expected, kind):
    column = getattr(timed(values).window_all("1m"), function)("x").collect().to_arrow()["x"]
    assert (column.to_pylist(), column.type) == ([expected], kind)


def test_min_by_carries_columns_of_any_type():
    others = {"tags": [["a"], ["b", None]], "point": [{"x": 1}, {"x": 2}], "nothing": [None, None]}
    table = pa.table({"time": [datetime(2025, 1, 1)] * 2, "x": [2, 1], **others})
    table = table.append_column("pairs", pa.array([[("k", 1)], [("j", 2)]], pa.map_(pa.string(), pa.int64())))
    table = table.append_column("code", pa.array(["p", "q"]).dictionary_encode())
    winner = et.stream(table).window_all("1m").min_by("x").collect().to_arrow()
    assert winner.select(table.column_names).to_pylist() == table.to_pylist()[1:]


def test_a_sum_of_text_is_refused_at_once_with_the_remedy():
    with pytest.raises(et.PlanError, match=r"'x' is text.*CAST\(x AS DOUBLE\)"):
        timed(pa.array(["1"])).window_all("1m").sum("x")
