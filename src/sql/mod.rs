//! Flink's SQL, turned into plans.
