"""The race on shapes other than its own: few, skewed and many keys, tiny and huge windows, small inputs.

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
    "unique_int_keys": Shape(key_kind="int", keys=5_000_000),
    "one_window": Shape(size_ms=10**9),
    "windows_of_1s": Shape(size_ms=1_000),
    "windows_of_50ms": Shape(size_ms=50),
    "windows_of_1ms": Shape(size_ms=1, keys=10),
    "slow_stream": Shape(rows_per_second=5, keys=20),
    "shuffled_100k_keys": Shape(order="shuffled", keys=100_000),
    "shuffled_tiny_windows": Shape(order="shuffled", keys=10, size_ms=10),
    "by_key_100k_keys": Shape(order="key", keys=100_000),
    "slide_3600": Shape(size_ms=3_600_000, slide_ms=1_000, keys=100, rows_per_second=500),
    "slide_sparse_keys": Shape(rows=2_000_000, slide_ms=2_000, keys=500_000),
    "session_few_keys": Shape(keys=10, gap_ms=5),
    "session_shuffled": Shape(order="shuffled", keys=1_000, gap_ms=200),
    "rows_10k": Shape(rows=10_000, keys=100, rows_per_second=100),
    "rows_300k": Shape(rows=300_000),
}

if __name__ == "__main__":
    sys.exit(race_all({name: SHAPES[name] for name in sys.argv[1:] or SHAPES}))
