"""Follows a build script as it would run with one toolkit release, to see which archs reach the compiler.

None of the project's code runs: each language has a small interpreter of the operations that people use on versions and
flags. It follows the default build, on Linux, with no environment variable or option set. All else is unknown. Both
sides of an unknown condition are followed, and what depends on the side is marked as doubtful (see trace.py).
"""
