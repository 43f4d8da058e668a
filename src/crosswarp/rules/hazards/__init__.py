"""The rules of `lint`: code that works on CUDA and breaks on ROCm.

Several rules are about lanes. A group of threads that run in lockstep is a warp on NVIDIA's GPUs and a wave on AMD's.
Each thread in it is a lane. A warp has 32 lanes. A wave has 64, except on RDNA (gfx10 and later), where it has 32.
"""
