"""Measuring a benchmark on a real device: meters, clocks, and one run at a time."""
