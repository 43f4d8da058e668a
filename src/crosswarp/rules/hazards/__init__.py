"""The rules of `lint`: code that works on CUDA and breaks on ROCm.

Several are about lanes. The threads that run in step are a warp on NVIDIA's GPUs and a wave on AMD's. Each of them
is a lane. A warp has 32 lanes. A wave has 64, except on RDNA (gfx10 and later), where it has 32.
"""
