"""Reads matrix.yaml, which says what a project supports and which variants of it are built.

`load` has the entry points. `document` parses the YAML, `schema` checks each key, `rows` expands each row (an item of
the `variants` list) into variants, and `validation` checks the variants. The result is a `model.Matrix`.
"""
