"""Read evidence: binaries, logs, timings and sources."""
