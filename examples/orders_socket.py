"""The job of orders.py on a live feed.

Start `nc -lk 8888` in one terminal and this script in another, then type the lines of orders.csv into the first.
The first two results appear as soon as the line that starts with 9999 is entered. Ctrl-C stops it.
"""

import sys

import ebbtide as et

port = int(sys.argv[1]) if len(sys.argv) > 1 else 8888
lines = et.read_socket("127.0.0.1", port, names=["time", "uid", "pid", "money"], schema={"money": float})
orders = lines.with_event_time("time", unit="ms", delay=0, strict=True, name="etime")

et.sql(
    """
    SELECT uid, SUM(money) total_money, TUMBLE_START(etime, INTERVAL '10' SECOND) AS win_start,
           TUMBLE_END(etime, INTERVAL '10' SECOND) AS win_end
    FROM t_orders GROUP BY TUMBLE(etime, INTERVAL '10' SECOND), uid
    """,
    t_orders=orders,
).print()
