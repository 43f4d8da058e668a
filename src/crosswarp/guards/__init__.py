"""Source bytes -> conditions -> verdicts -> edits.

Where to start:

- `project.Project`: a tree of files under one matrix. `project.space` holds the configurations, as bit masks.
- `project.scope(path)`: one file's `Scope`, which says where each line is compiled and what each condition means.
- `verdicts.judge`: whether a comparison has one answer on all that is supported, and why, in words.
- `project.evidence`: signs that a file is built otherwise than the matrix says. `withholding` tests an edit on them.
- `scan.scan`: every finding. Rules are listed there. `fix.fix` edits, and `changes.compare` judges anyone's edit.
"""
