"""Window functions and stream steps written in Python."""

import threading
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import ebbtide as et
from ebbtide._core import FileFormat, Output

EPOCH = datetime(1970, 1, 1)
ROWS = [
    {"time": EPOCH + timedelta(seconds=second), "uid": uid, "money": money}
    for second, uid, money in [(1, "ann", 5), (3, "bob", 3), (7, "ann", 2), (12, "ann", 4), (18, "bob", 6)]
]
ORDERS = et.stream(ROWS)
TIMED = ORDERS.with_event_time("time", delay=0)
WINDOWS = TIMED.key_by("uid").window("10s")


def column(rows, name="value"):
    return [row[name] for row in rows]


def one_by_one(rows=ROWS):
    return et.stream([pa.RecordBatch.from_pylist([row]) for row in rows])


class Amounts:
    def create(self):
        return []

    def add(self, amounts, row):
        amounts.append(row["money"])
        return amounts

    def result(self, amounts):
        return amounts


def test_reduce_gives_the_other_columns_of_its_row():
    result = WINDOWS.reduce(lambda a, b: {**b, "money": a["money"] + b["money"]}).collect()
    assert list(result.to_list()[0]) == ["uid", "window_start", "window_end", "time", "money"]
    assert [(row["time"].second, row["money"]) for row in result] == [(7, 7), (3, 3), (12, 4), (18, 6)]


def test_reduce_with_no_window_gives_a_result_for_each_row():
    running = ORDERS.key_by("uid").reduce(lambda a, b: {**a, "money": a["money"] + b["money"]})
    assert column(running, "money") == [5, 3, 7, 11, 9]


def test_a_result_does_not_change_with_the_accumulator_that_it_was():
    windows = TIMED.window_all("1m").trigger(et.triggers.count(2))
    assert column(windows.aggregate(Amounts())) == [[5, 3], [5, 3, 2, 4]]


def test_sessions_hand_over_their_rows_in_order_of_arrival():
    sessions = et.stream([ROWS[3], ROWS[0], ROWS[4], ROWS[2]]).window_all(et.session("6s"))
    assert column(sessions.apply(lambda key, window, rows: column(rows, "money"))) == [[4, 5, 6, 2]]


def test_sessions_refuse_an_aggregate_that_cannot_merge():
    with pytest.raises(et.PlanError, match="merge"):
        ORDERS.window_all(et.session("6s")).aggregate(Amounts())


@pytest.mark.parametrize(
    ("windows", "key"),
    [
        (WINDOWS, "ann"),
        (ORDERS.key_by("uid", "money").window("10s"), ("ann", 2)),
        (ORDERS.key_by(lambda row: (row["uid"], row["money"])).window("10s"), ("ann", 2)),
        (ORDERS.window_all("10s"), None),
    ],
)
def test_apply_is_given_the_key_and_the_window(windows, key):
    calls = []
    windows.apply(lambda key, window, rows: calls.append((key, window.start, window.end))).collect()
    assert calls[0] == (key, EPOCH, EPOCH + timedelta(seconds=10))


def test_a_count_window_has_no_bounds():
    assert column(ORDERS.count_window_all(2).apply(lambda key, window, rows: window.start is None)) == [True, True]


def test_a_result_may_repeat_the_key_but_not_contradict_it():
    repeats = WINDOWS.apply(lambda key, window, rows: {"uid": key, "window_end": window.end, "n": len(rows)})
    assert list(repeats.collect().to_list()[0]) == ["uid", "window_start", "window_end", "n"]
    with pytest.raises(et.PlanError, match="another name"):
        WINDOWS.apply(lambda key, window, rows: {"uid": key.upper()}).collect()


def test_process_yields_any_number_of_results():
    def above_three(key, context, rows):
        result = {}
        for row in rows:
            for result["n"] in range(3, row["money"]):
                yield result

    assert [(row["uid"], row["n"]) for row in WINDOWS.process(above_three)] == [
        *[("ann", 3), ("ann", 4), ("ann", 3)],
        *[("bob", 3), ("bob", 4), ("bob", 5)],
    ]


def tally(key, context, rows):
    for state in (context.window_state, context.key_state):
        state["firings"] = state.get("firings", 0) + 1
    yield [context.window_state["firings"], context.key_state["firings"]]


@pytest.mark.parametrize("evicts", [False, True])
def test_window_state_outlives_a_purge_and_key_state_a_window(evicts):
    def job(orders):
        windows = orders.with_event_time("time", delay=0).key_by("uid").window("10s")
        windows = windows.trigger(et.triggers.purging(et.triggers.count(1)))
        return (windows.evictor(et.evictors.count(1)) if evicts else windows).process(tally)

    driver, fired = et.Driver(job), []
    for row in ROWS:
        fired += driver.push(row)
        driver = et.Driver(job, snapshot=driver.snapshot())
    assert column(fired) == [[1, 1], [1, 1], [2, 2], [1, 3], [1, 2]]


def test_key_state_is_found_for_a_key_that_python_cannot_look_up():
    rows = et.stream([{**row, "uid": float("nan"), "tags": ["a"]} for row in ROWS])
    assert column(rows.key_by("uid", "tags").window("10s").process(tally)) == [[1, 1], [1, 2]]


def test_state_that_cannot_be_pickled_is_named():
    def keeps_a_lock(key, context, rows):
        context.key_state["lock"] = threading.Lock()

    driver = et.Driver(lambda orders: orders.count_window_all(1).process(keeps_a_lock))
    driver.push(ROWS)
    with pytest.raises(et.CheckpointError, match=r"process\(keeps_a_lock\) cannot be pickled"):
        driver.snapshot()


CHANGING = [None, 1, 2.5, 3, None]


@pytest.mark.parametrize("orders", [ORDERS, one_by_one()])
def test_results_widen_from_none_to_whole_numbers_to_floats(orders):
    answers = dict(zip(column(ROWS, "money"), CHANGING, strict=True))
    mapped = orders.map(lambda row: {"x": answers[row["money"]]})
    applied = orders.count_window_all(1).apply(lambda key, window, rows: {"x": answers[rows[0]["money"]]})
    for stream in (mapped, applied):
        assert stream.collect().to_arrow()["x"].combine_chunks() == pa.array(CHANGING, pa.float64())


def test_a_driver_widens_results_too():
    driver = et.Driver(lambda rows: rows.map(lambda row: CHANGING[row["at"]]))
    assert [column(driver.push({"at": at})) for at in range(5)] == [[value] for value in CHANGING]


def test_before_another_step_a_misfit_is_a_bad_row_that_names_the_remedy():
    def job(schema):
        return lambda rows: rows.map(lambda row: {"k": 0, "x": CHANGING[row["at"]]}, schema).key_by("k").sum("x")

    driver = et.Driver(job(None))
    driver.push({"at": 1})
    with pytest.raises(et.DataError, match=r"map\(<lambda>\).*'2.5'.*schema=\{'x': float\}"):
        driver.push({"at": 2})
    driver = et.Driver(job({"x": float}))
    assert [column(driver.push({"at": at}), "x") for at in (1, 2)] == [[1.0], [3.5]]


@pytest.mark.parametrize(
    ("form", "later"),
    [(FileFormat.parquet(), {"x": 2.5}), (FileFormat.parquet(), {"y": 1}), (FileFormat.csv(False), {"y": 1})],
)
def test_a_file_that_has_begun_refuses_results_that_it_cannot_hold(tmp_path, form, later):
    # A run decides by the clock when to write, so the file is driven directly.
    output = Output(tmp_path / "out", form, False, 1)
    output.write(et.stream([{"x": 1}]).collect()._table)
    with pytest.raises(et.DataError):
        output.write(et.stream([later]).collect()._table)
    output.abandon()


def test_a_whole_number_that_no_float_holds_is_not_rounded_by_widening():
    rows = et.stream({"at": pa.array(range(600_000))}).filter("at = 0 OR at = 599999")
    with pytest.raises(et.DataError, match="schema="):
        rows.map(lambda row: 0.5 if row["at"] else 2**53 + 1).collect()


def test_a_result_that_contains_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(et.DataError, match="contains itself"):
        ORDERS.map(lambda row: loop).collect()


@pytest.mark.parametrize("zone", [None, "UTC", "+05:30", "Europe/Paris"])
def test_times_pass_through_a_function_unchanged(zone):
    repeated_hour = [1_761_438_600_123_456, 1_761_442_200_000_001]
    times, seen = pa.array([*repeated_hour, -(10**16)], pa.timestamp("us", zone)), []
    result = et.stream({"t": times}).map(lambda row: seen.append(row["t"]) or row).collect().to_arrow()
    assert [time.isoformat() for time in seen] == [time.isoformat() for time in times.to_pylist()]
    assert result["t"].cast("int64").to_pylist() == times.cast("int64").to_pylist()


def test_a_tuple_is_a_list_a_tuple_or_the_declared_columns():
    first = et.stream(ROWS[:1])
    assert column(first.map(lambda row: (1, 2.5))) == [[1.0, 2.5]]
    assert column(first.map(lambda row: ("a", 2))) == column(first.key_by(lambda row: ("a", 2)).count(), "key")
    assert column(first.map(lambda row: ("a", 2))) == [("a", 2)]
    assert list(first.map(lambda row: ("a", 2), {"uid": str, "n": float})) == [{"uid": "a", "n": 2.0}]


def test_the_first_of_mixed_values_decides_which_is_the_misfit():
    with pytest.raises(et.DataError, match="row 2, column 'value', value 'few'"):
        ORDERS.map(lambda row: row["money"] if row["money"] > 4 else "few").collect()


def test_a_result_with_no_rows_has_the_columns_that_are_known():
    nothing = ORDERS.filter("money < 0")
    assert nothing.map(fail, {"x": int}).collect().schema.names == ["x"]
    applied = nothing.key_by("uid").window("1m").apply(fail, schema={"x": int, "uid": str})
    assert applied.collect().schema.names == ["uid", "window_start", "window_end", "x"]


def test_a_skipped_misfit_leaves_the_other_rows_their_times():
    odd = TIMED.map(lambda row: {"x": "?" if row["money"] == 3 else row["money"]}, schema={"x": int})
    result = odd.window_all("10s").sum("x").collect(on_bad_row="skip")
    assert (column(result, "x"), column(result.rejected, "value")) == ([7, 10], ["?"])


@dataclass
class Coin:
    uid: str


def test_rows_from_map_and_flat_map_keep_their_place_among_the_watermarks():
    orders = et.stream([*ROWS, ROWS[0]]).with_event_time("time", delay=0)
    coins = orders.flat_map(lambda row: [Coin(row["uid"])] * (row["money"] % 4)).map(lambda row: {"who": row["uid"]})
    with pytest.warns(et.LateRowsWarning):
        result = coins.window_all("10s").count().collect()
    assert (column(result, "count"), result.late.to_list()) == ([6, 2], [{"who": "ann"}])


def test_a_query_can_window_the_time_column_that_map_passed_on():
    doubled = ORDERS.with_event_time("time", delay=0, name="etime").map(lambda row: {**row, "money": 2 * row["money"]})
    totals = et.sql("SELECT SUM(money) AS total FROM t GROUP BY TUMBLE(etime, INTERVAL '10' SECOND)", t=doubled)
    assert column(totals, "total") == [20, 20]


def test_filter_and_key_by_take_functions():
    counts = TIMED.filter(lambda row: row["money"] > 2).key_by(lambda row: row["money"] % 2).window("1m").count()
    assert [(row["key"], row["count"]) for row in counts] == [(0, 2), (1, 2)]
    again = counts.key_by(lambda row: row["key"] > 5).window("1h").sum("count")
    assert [(row["key"], row["count"]) for row in again] == [(False, 4)]


def test_a_function_that_never_gives_a_row_gives_an_empty_result():
    nothing = TIMED.flat_map(lambda row: [])
    assert nothing.collect().to_list() == nothing.key_by("uid").window("1m").count().collect().to_list() == []


def test_an_arrow_schema_is_known_before_running():
    mapped = ORDERS.map(lambda row: {"cents": 100 * row["money"]}, pa.schema({"cents": pa.int32()}))
    assert mapped.schema.names == ["cents"]
    assert mapped.collect().to_arrow()["cents"].type == pa.int32()


def test_a_session_gap_may_depend_on_the_row():
    sessions = ORDERS.window_all(et.session(lambda row: "2s" if row["uid"] == "ann" else timedelta(seconds=4)))
    assert [(row["window_start"].second, row["window_end"].second) for row in sessions.count()] == [
        (1, 9),
        (12, 14),
        (18, 22),
    ]
    with pytest.raises(et.Error, match="positive"):
        ORDERS.window_all(et.session(lambda row: 0)).count().collect()


def test_on_late_is_given_whole_rows_instead_of_a_warning():
    late = []
    windows = et.stream([*ROWS, ROWS[1]]).with_event_time("time", delay=0).window_all("10s")
    assert windows.on_late(late.append).count().collect().stats.rows_late == 1
    assert late == [ROWS[1]]


def test_map_batches_is_given_at_most_65536_rows():
    sizes = []

    def double(batch):
        sizes.append(len(batch))
        return {"y": pc.multiply(batch["x"], 2)}

    assert (
        et.stream({"x": pa.array(range(150_000))}).map_batches(double).collect().to_arrow()["y"][-1].as_py() == 299_998
    )
    assert (sum(sizes), max(sizes) <= 65_536) == (150_000, True)


def drop_bob(batch):
    return batch.filter(pc.field("uid") != "bob")


def test_map_batches_may_change_the_row_count_except_between_a_delay_and_its_window():
    for orders in (ORDERS, ORDERS.with_event_time("time")):
        assert column(orders.map_batches(drop_bob).window_all("10s").count(), "count") == [2, 1]
    assert column(WINDOWS.count().map_batches(drop_bob), "count") == [2, 1]
    assert column(TIMED.map_batches(lambda batch: batch.to_pandas()).window_all("10s").count(), "count") == [3, 2]
    with pytest.raises(et.Error, match="before with_event_time"):
        TIMED.map_batches(drop_bob).window_all("10s").count().collect()


class Failure(Exception):
    pass


def fail(*_):
    raise Failure("mine")


class Failing(et.Trigger, Amounts):
    on_element = add = fail


@pytest.mark.parametrize(
    "stream",
    [
        ORDERS.map(fail),
        ORDERS.flat_map(lambda row: (fail() for _ in row)),
        ORDERS.filter(fail),
        ORDERS.map_batches(fail),
        ORDERS.key_by(fail).count(),
        ORDERS.window_all(et.session(fail)).count(),
        et.stream([*ROWS, ROWS[0]]).with_event_time("time", delay=0).window_all("1s").on_late(fail).count(),
        WINDOWS.reduce(fail),
        WINDOWS.aggregate(Failing()),
        WINDOWS.apply(fail),
        WINDOWS.process(fail),
        WINDOWS.trigger(Failing()).count(),
        WINDOWS.evictor(fail).count(),
    ],
)
def test_an_exception_reaches_the_caller_unchanged(stream):
    for _ in range(2):
        with pytest.raises(Failure, match=r"^mine$") as raised:
            stream.collect()
        assert raised.traceback[-1].name == "fail"


def test_functions_run_on_the_calling_thread_in_input_order():
    seen = []
    rows = et.stream({"x": pa.array(range(200_000))})
    rows.filter(lambda row: seen.append((row["x"], threading.get_ident()))).collect(threads=4)
    assert seen == [(x, threading.get_ident()) for x in range(200_000)]


class Forgets(Amounts):
    def add(self, amounts, row):
        amounts.append(row["money"])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: WINDOWS.reduce(lambda a, b: a["money"] + b["money"]), "must return a row"),
        (lambda: WINDOWS.aggregate(Forgets()), "must return the accumulator"),
        (lambda: WINDOWS.aggregate(et.sum("money")), r"use agg\(\)"),
        (lambda: WINDOWS.aggregate(Amounts), r"Amounts\(\)"),
        (lambda: WINDOWS.apply("money"), "takes a function"),
        (lambda: ORDERS.map_batches(lambda batch: None), "must return"),
    ],
)
def test_a_mistaken_function_is_told_what_to_write(build, message):
    with pytest.raises(et.PlanError, match=message):
        build().collect()


@pytest.mark.parametrize(
    "thin",
    [
        lambda rows: rows.filter("money < 4"),
        lambda rows: rows.flat_map(lambda row: [row] if row["money"] < 4 else []),
        lambda rows: rows.window_all("1s").sum("money").filter("money < 4"),
    ],
    ids=["filter", "flat_map", "window"],
)
def test_a_window_sees_the_watermark_that_fired_it_though_that_row_is_gone(thin):
    seen = thin(TIMED).window_all("10s").process(lambda key, context, rows: [context.watermark])
    assert column(seen.collect()) == [EPOCH + timedelta(seconds=12, microseconds=-1)]
