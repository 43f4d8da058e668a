"""Finds dead version guards, and removes them without changing what any supported build compiles.

`preprocessor` says where each line is compiled, and `rules` says which comparisons are settled. From there:

- `scan` lists every finding. It has `review` judge each file's `#if` chains.
- `simplify` takes the settled comparisons out of a condition, `layout` writes it back, and `edits` changes the bytes.
- `evidence` looks for signs that a file is built otherwise than the matrix says. `withholding` tests an edit on them.
- `fix` makes only the edits that `changes` proves. `verify` asks the real preprocessors too.
- `since` and `impact` use the same proof on anyone's edit.
"""
