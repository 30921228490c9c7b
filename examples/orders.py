"""Each user's spending in ten-second windows: in SQL, then with the fluent API, then over sliding windows."""

from pathlib import Path

import ebbtide as et

orders = et.read_csv(
    Path(__file__).with_name("orders.csv"), names=["time", "uid", "pid", "money"], schema={"money": float}
).with_event_time("time", unit="ms", delay=0, strict=True, name="etime")

et.sql(
    """
    SELECT uid, SUM(money) total_money, TUMBLE_START(etime, INTERVAL '10' SECOND) AS win_start,
           TUMBLE_END(etime, INTERVAL '10' SECOND) AS win_end
    FROM t_orders GROUP BY TUMBLE(etime, INTERVAL '10' SECOND), uid
    """,
    t_orders=orders,
).print()

print("\nThe same job with the fluent API:")
print(orders.key_by("uid").window(et.tumbling("10s")).sum("money").collect())

print("\nThe last 10 seconds, every 2 seconds:")
et.sql(
    """
    SELECT uid, SUM(money) total_money, HOP_START(etime, INTERVAL '2' SECOND, INTERVAL '10' SECOND) AS win_start,
           HOP_END(etime, INTERVAL '2' SECOND, INTERVAL '10' SECOND) AS win_end
    FROM t_orders GROUP BY HOP(etime, INTERVAL '2' SECOND, INTERVAL '10' SECOND), uid
    """,
    t_orders=orders,
).print()
