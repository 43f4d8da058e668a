"""What each release of CUDA, ROCm and torch declares, and which instructions each arch takes.

The data in this folder is made from real headers and compilers by the scripts in ci/facts/. A release with no data is
unknown, and never counts as lacking anything.
"""
