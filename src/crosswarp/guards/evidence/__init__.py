"""Looks for signs that a file is built in a way that the matrix doesn't describe.

`#if CUDA_VERSION >= 11000` is always true if the matrix supports only CUDA 12. But if a Makefile passes
`-DCUDA_VERSION=0`, removing that guard changes the build. Such a *sign* becomes a `Doubt`, which says where the sign is
and what would be different if it applied. A false sign only keeps a guard, while a missed one breaks a build, so these
modules err towards finding a sign.

`gathering` is the entry point. It collects doubts from four modules:

- `recorded`: a build's record shows it.
- `build_macros`: a build script sets a toolchain macro.
- `unseen_headers`: a git-ignored, unreadable or stub header may set one.
- `compilers`: another compiler may get the file. Its signs come from `other_language`, `copies`, `clang` and
  `run_time`.

`statements` and `variables` help the last three to read build scripts.
"""
