"""The race on shapes other than its own: few, skewed and many keys, tiny and huge windows, files, small inputs.

python shapes.py [SHAPE ...]
"""

import sys
from functools import partial

from race import race_all
from workloads import Workload

Shape = partial(Workload, rows=5_000_000, goal=1.5)

SHAPES = {
    "one_key": Shape(keys=1),
    "ten_keys": Shape(keys=10),
    "skewed_keys": Shape(keys=10_000, skew=1.3),
    "20k_keys": Shape(keys=20_000),
    "few_long_keys": Shape(key_kind="long", keys=200),
    "5k_keys": Shape(keys=5_000),
    "1m_long_keys": Shape(key_kind="long", keys=1_000_000, rows_per_second=100_000),
    "unique_int_keys": Shape(key_kind="int", keys=5_000_000),
    "one_window": Shape(size_ms=10**9),
    "windows_of_1s": Shape(size_ms=1_000),
    "windows_of_50ms": Shape(size_ms=50),
    "windows_of_1ms": Shape(size_ms=1, keys=10),
    "100k_keys_in_10ms": Shape(size_ms=10, keys=100_000),
    "slow_stream": Shape(rows_per_second=5, keys=20),
    "shuffled_100k_keys": Shape(order="shuffled", keys=100_000),
    "shuffled_tiny_windows": Shape(order="shuffled", keys=10, size_ms=10),
    "by_key_100k_keys": Shape(order="key", keys=100_000),
    "by_key_long_keys": Shape(order="key", key_kind="long", keys=20_000),
    "slide_3600": Shape(size_ms=3_600_000, slide_ms=1_000, keys=100, rows_per_second=500),
    "slide_sparse_keys": Shape(rows=2_000_000, slide_ms=2_000, keys=500_000),
    "session_few_keys": Shape(keys=10, gap_ms=5),
    "session_shuffled": Shape(order="shuffled", keys=1_000, gap_ms=200),
    "session_by_key": Shape(order="key", gap_ms=300),
    "session_long_keys": Shape(rows=3_000_000, key_kind="long", keys=500_000, gap_ms=5_000),
    "parquet_int_keys": Shape(source="parquet", key_kind="int"),
    "parquet_long_keys": Shape(source="parquet", key_kind="long", keys=20_000),
    "parquet_50k_rows": Shape(source="parquet", rows=50_000),
    "csv_long_keys": Shape(source="csv", rows=3_000_000, key_kind="long", keys=20_000),
    "csv_50k_rows": Shape(source="csv", rows=50_000),
    "sql_1k_rows": Shape(via_sql=True, rows=1_000, keys=10, rows_per_second=10),
    "rows_10k": Shape(rows=10_000, keys=100, rows_per_second=100),
    "rows_300k": Shape(rows=300_000),
}

if __name__ == "__main__":
    sys.exit(race_all({name: SHAPES[name] for name in sys.argv[1:] or SHAPES}))
