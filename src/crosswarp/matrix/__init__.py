"""matrix.yaml: what is supported, and what is built."""
