"""The perf gate: what a `bench` check compares with, and how."""
