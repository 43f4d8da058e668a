"""Looks for signs that a file is built otherwise than the matrix says. Each sign becomes a `Doubt`.

`gathering` is the entry point. It asks `build_macros`, `unseen_headers` and `compilers`, and that last one asks
`other_language`, `copies`, `clang` and `run_time`. `statements` and `variables` help them all to read build scripts.
"""
