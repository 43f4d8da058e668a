"""Everything that differs between the CPU, CUDA and ROCm. Each is a subclass of `model.Backend`."""

from crosswarp.backends.cpu import Cpu
from crosswarp.backends.cuda import Cuda
from crosswarp.backends.model import BACKENDS, Arch, Backend, cpu_backends, gpu_backends, register
from crosswarp.backends.rocm import Rocm

__all__ = ["BACKENDS", "CPU", "CUDA", "ROCM", "Arch", "Backend", "cpu_backends", "gpu_backends", "register"]

CPU = register(Cpu())
CUDA = register(Cuda())
ROCM = register(Rocm())
