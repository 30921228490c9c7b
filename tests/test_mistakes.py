"""A beginner's mistakes: each raises at the call that makes it, and says what to write instead."""

from datetime import datetime, timedelta

import pytest

import ebbtide as et

ORDERS = et.stream([{"at": datetime(2025, 1, 1), "ms": 1, "uid": "ann", "money": 5.0}])
KEYED = ORDERS.key_by("uid")
WINDOWED = KEYED.window("10s")

MISTAKES = [
    ("Did you mean 'money'", lambda: WINDOWED.sum("mony")),
    ("Did you mean 'uid'", lambda: ORDERS.key_by("uids")),
    ("'uid'", lambda: WINDOWED.sum("uid")),
    ("unit=", lambda: ORDERS.with_event_time("ms")),
    ('"ms"', lambda: ORDERS.with_event_time("ms", unit="millis")),
    ('"5s"', lambda: ORDERS.with_event_time("at", delay=5)),
    ("-5s", lambda: ORDERS.with_event_time("at", delay=timedelta(seconds=-5))),
    ("input_tz", lambda: ORDERS.with_event_time("at", tz="Europe/Paris")),
    ('"10s"', lambda: KEYED.window(10)),
    ("not a unit", lambda: KEYED.window("10 secnds")),
    ("positive, got 0s", lambda: et.tumbling(0)),
    ("positive, got -5s", lambda: et.sliding("10s", every="-5s")),
    ("positive, got 0s", lambda: et.session(0)),
    ("number of rows", lambda: KEYED.count_window("10s")),
    ("number of rows", lambda: KEYED.count_window(5, every=0)),
    ("with_event_time", lambda: ORDERS.select("ms").window_all("10s").count()),
    ("window_all", lambda: ORDERS.key_by()),
    (r"key_by\('a', 'b'\)", lambda: ORDERS.key_by(["uid", "ms"])),
    ("total=et.sum", lambda: WINDOWED.agg()),
    ("et.sum", lambda: WINDOWED.agg(total=sum)),
    ("0.95", lambda: et.quantile("money", 95)),
    ("'uid'", lambda: WINDOWED.agg(uid=et.count())),
    ("twice", lambda: WINDOWED.allowed_lateness("1s").count().window_all("1m").sum("count")),
    ("'skip'", lambda: ORDERS.collect(on_bad_row="ignore")),
    ("1 or more", lambda: ORDERS.collect(threads=0)),
    ("0.99", lambda: ORDERS.lateness().delay_for(99)),
    ("function from streams", lambda: et.Driver(ORDERS)),
    ("must return a Stream", lambda: et.Driver(lambda orders: orders.key_by("uid"))),
    ("push.web=rows", lambda: et.Driver(lambda web, shop: web.union(shop)).push({"n": 1})),
    ("inputs are: orders", lambda: et.Driver(lambda orders: orders).push(order={"n": 1})),
    ("total=et.sum", lambda: WINDOWED.agg(et.sum("money"))),
    ("use agg", lambda: WINDOWED.sum(["money", "ms"])),
    ("with_columns", lambda: WINDOWED.sum("money * 2")),
    ("with_columns or map", lambda: ORDERS.with_event_time(lambda row: row["at"])),
    ("named SQL text", lambda: ORDERS.with_columns("money * 2")),
    ("use map", lambda: ORDERS.with_columns(cents=lambda row: row["money"] * 100)),
    ("SQL text", lambda: ORDERS.filter([True])),
    ("AND or OR", lambda: ORDERS.filter("money > 1 & money < 9")),
    ("backticks: `a.b`", lambda: et.stream([{"a.b": 1}]).filter("a.b > 0")),
    (r"et.tumbling\(", lambda: KEYED.window(et.tumbling)),
    (r"fn\(key, window, rows\)", lambda: WINDOWED.apply(lambda rows: 1)),
    ("call it", lambda: et.stream(lambda: [])),
    ("bounded", lambda: et.read_socket("127.0.0.1", 9, names=["t"]).with_event_time("t", unit="s").lateness()),
]


@pytest.mark.parametrize(("remedy", "mistake"), MISTAKES, ids=[remedy for remedy, _ in MISTAKES])
def test_a_mistake_names_its_remedy(remedy, mistake):
    with pytest.raises(et.PlanError, match=remedy):
        mistake()


@pytest.mark.parametrize(
    ("remedy", "owner", "name"),
    [
        ("key_by", ORDERS, "window"),
        ("collect", ORDERS, "to_pandas"),
        ("such as sum", WINDOWED, "collect"),
        ("before key_by", KEYED, "with_event_time"),
        ("call window", KEYED, "apply"),
        ("straight after window", WINDOWED.count(), "allowed_lateness"),
        ("before collect", ORDERS.collect(), "write_csv"),
        ("et.mean", et, "avg"),
    ],
)
def test_a_call_out_of_order_names_the_missing_one(remedy, owner, name):
    with pytest.raises(AttributeError, match=remedy):
        getattr(owner, name)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match=r"'thread'.*threads"):
        ORDERS.collect(thread=2)
