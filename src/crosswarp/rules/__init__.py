"""The rules of `guards` and `lint`. Start at registry.py and model.py.

mistakes/ finds guards that don't say what their author meant, hazards/ finds code that breaks on ROCm, and readers/
finds the version tests outside `#if`, in C++ code, Python and CMake.
"""
