"""Stepping a job by hand. docs/testing.md has the everyday cases."""

from datetime import UTC, datetime

import pytest

import ebbtide as et

pytest_plugins = ["pytester"]


def counts(orders, unit="s"):
    return orders.with_event_time("time", unit=unit, delay="1m").window_all("10s").count().select("count")


@pytest.mark.parametrize("time", [10, 10.0, datetime(1970, 1, 1, 0, 0, 10), datetime.fromtimestamp(10, UTC)])
def test_the_watermark_takes_a_datetime_or_a_number_in_the_columns_unit(time):
    driver = et.Driver(counts)
    driver.push([{"time": 1}, {"time": 11}])
    assert driver.advance_watermark(9) == []
    assert driver.advance_watermark(time) == [{"count": 1}]
    assert (driver.advance_watermark(2), driver.watermark) == ([], datetime(1970, 1, 1, 0, 0, 10))


def test_the_watermark_can_move_before_any_row():
    driver = et.Driver(counts)
    assert driver.advance_watermark(20) == []
    with pytest.warns(et.LateRowsWarning):
        driver.push({"time": 1})
    assert len(driver.late) == driver.status().rows_late == 1


def test_each_input_has_its_own_names_and_types():
    driver = et.Driver(
        lambda web, shop: web.union(shop.select("money")),
        names={"web": ["money"], "shop": ["till", "money"]},
        schema={"money": float},
    )
    assert driver.push(web=[(1,)], shop=[(7, 2.5)]) == [{"money": 1.0}, {"money": 2.5}]


def test_with_no_delay_status_says_why_nothing_fires():
    driver = et.Driver(lambda rows: rows.window_all("1m").count())
    driver.push({"time": datetime(2025, 1, 1)})
    assert "only the end of input" in str(driver.status())


def test_a_finished_driver_takes_no_more_rows():
    driver = et.Driver(counts)
    assert driver.finish() == []
    with pytest.raises(et.PlanError, match="finish"):
        driver.push({"time": 1})


def test_a_failure_is_reported_in_the_users_code(pytester):
    pytester.makepyfile("""
        import ebbtide as et

        def halve(row):
            return {"n": row["n"] / 0}

        def test_job():
            et.Driver(lambda rows: rows.map(halve)).push({"n": 1})
    """)
    report = pytester.runpytest_inprocess("--tb=short").stdout.str()
    assert "in halve" in report
    assert "ebbtide/" not in report


def test_a_first_row_of_none_is_typed_by_its_use():
    driver = et.Driver(lambda rows: rows.count_window_all(2).sum("money"))
    assert driver.push({"money": None}) + driver.push({"money": 2.5}) == [{"money": 2.5}]


def test_idle_goes_by_the_drivers_clock():
    def job(web, shop):
        web, shop = (each.with_event_time("time", unit="s", delay=0, idle="5s") for each in (web, shop))
        return web.union(shop).window_all("10s").count().select("count")

    driver = et.Driver(job)
    assert driver.push(web={"time": 1}, shop={"time": 2}) + driver.advance_clock("4s") == []
    assert driver.push(web={"time": 11}) == []
    driver = et.Driver(job, snapshot=driver.snapshot())
    assert driver.advance_clock("1s") == [{"count": 2}]
    assert [driver.advance_clock("7s"), driver.advance_clock("1s")] == [[], [{"count": 1}]]
