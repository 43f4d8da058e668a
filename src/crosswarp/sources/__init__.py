"""Lists and reads a project's files and build scripts, and freezes a copy for a run.

- `files` lists the project's files, with `walk` and `gitignore` where git can't. `hidden` finds the unlisted ones.
- `script_names` recognises build scripts, `build_scripts` reads them, and `named_archs` finds the GPU archs in them.
- `snapshot` copies the files that match a step's `inputs`. `links` and `stamps` detect changes outside that copy.
"""
