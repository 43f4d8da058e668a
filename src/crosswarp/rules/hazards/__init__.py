"""The rules of `lint`: code that works on CUDA and breaks on ROCm."""
