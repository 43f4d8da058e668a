"""The perf gate's statistics, and the choice of its baseline."""
