"""Running a bounded job on the caller's Ray cluster."""
