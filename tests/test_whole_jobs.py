"""Three jobs from end to end, written as the docs suggest."""

import json
from datetime import datetime, timedelta

import polars as pl
import pytest

import ebbtide as et


def request(second, status, **more):
    at = datetime(2025, 1, 1, 9) + timedelta(seconds=second)
    return json.dumps({"ts": f"{at.isoformat()}Z", "http": {"status": status}, **more}) + "\n"


def test_error_rates_from_a_growing_log(tmp_path):
    log = tmp_path / "app.log"
    log.write_text(request(1, 200) + request(2, 500, trace="...") + request(70, 200))
    minutes = et.read_jsonl(log, follow=True).with_event_time("ts", delay="5s").window_all("1m")
    rates = minutes.agg(rate="AVG(CASE WHEN http.status >= 500 THEN 1 ELSE 0 END)").rows()
    assert next(rates)["rate"] == 0.5
    with log.open("a") as file:
        file.write(request(71, 503, retry=True) + request(72, 200) + request(73, 404) + request(130, 200))
    assert next(rates)["rate"] == 0.25
    rates.close()


def test_a_key_that_a_log_has_yet_to_show_names_its_remedy(tmp_path):
    log = tmp_path / "app.log"
    log.write_text(request(1, 200))

    def errors(**options):
        requests = et.read_jsonl(log, follow=True, **options).with_event_time("ts", delay=0)
        return next(iter(requests.window_all("1m").agg(errors=et.count("error"))))["errors"]

    with pytest.raises(et.PlanError, match=r"no column 'error'.*schema="):
        errors()
    log.write_text(request(1, 200) + request(2, 500, error="boom") + request(60, 200))
    assert errors(schema={"error": str}) == 1


def test_sessions_from_parquet_into_polars(tmp_path):
    times = [datetime(2025, 1, 1, 9, minute) for minute in (0, 1, 59, 5)]
    pl.DataFrame({"user": list("abaa"), "ts": times, "page": list("wxyz")}).write_parquet(tmp_path / "clicks.parquet")
    sessions = et.read_parquet(tmp_path).key_by("user").window(et.session("30m"))
    visits = sessions.agg(began=et.min("ts"), ended=et.max("ts"), pages=et.collect_list("page"))
    frame = visits.select("user", "pages", length="ended - began").collect().to_polars()
    assert frame.rows() == [
        ("b", ["x"], timedelta(0)),
        ("a", ["w", "z"], timedelta(minutes=5)),
        ("a", ["y"], timedelta(0)),
    ]


def test_a_flink_query_under_test():
    def takings(bids):
        query = """
            SELECT b.lot.seller, SUM(price) AS total
            FROM TABLE(TUMBLE(TABLE Bid, DESCRIPTOR(bidtime), INTERVAL '10' MINUTES)) AS b
            WHERE lot.size.kg < 10
            GROUP BY window_start, window_end, lot.seller;
        """
        return et.sql(query, Bid=bids.with_event_time("bidtime", delay="1s", strict=True))

    def bid(minute, price, kg=1):
        return {"bidtime": f"2025-01-01 08:{minute:02}", "price": price, "lot": {"seller": "ann", "size": {"kg": kg}}}

    driver = et.Driver(takings)
    assert driver.push([bid(1, 4), bid(2, 100, kg=50), bid(5, 3)]) == []
    assert str(driver.status()).endswith("now at 2025-01-01 08:04:59, to move on by 5m1s.")
    assert driver.push(bid(11, 9)) == [{"seller": "ann", "total": 7}]
