"""Keep a GPU extension working across CUDA and ROCm versions."""
