"""Reads matrix.yaml, which says what a project supports and which variants of it are built.

`load` has the entry points. `document` parses the YAML, `schema` checks each key, `rows` multiplies the rows out into
variants, and `validation` checks those. The result is a `model.Matrix`.
"""
