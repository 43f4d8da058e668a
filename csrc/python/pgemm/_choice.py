"""Which kernel runs a problem, and at which precision."""

import warnings
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from pgemm import _core
from pgemm._info import CPU, device_info, vendor_blas
from pgemm._options import Precision, Provider, UnsupportedError
from pgemm._problem import FLOAT32, Problem


class Kernel(IntEnum):
    CPU = 0
    VENDOR = 1
    TILED = 2
    MMA = 3
    SPLIT = 4


class Choice(NamedTuple):
    kernel: Kernel
    precision: Precision


class Plan(NamedTuple):
    choice: Choice
    handle: object
    workspace: int


def _tiles(problem: Problem, size: int) -> int:
    return problem.batch * -(-problem.m // size) * -(-problem.n // size)


def _is_small(problem: Problem, device: int) -> bool:
    """Would our 16-bit kernel be done in about the time that it takes to call the vendor's?"""
    rounds = -(-_tiles(problem, 64) // device_info(device).multiprocessors)
    return rounds * (problem.k + 256) <= 1536


def _repays_splitting(problem: Problem, device: int) -> bool:
    """Splitting takes eight launches and two passes over each operand, and its large tiles must occupy the device."""
    busy = _tiles(problem, 128) >= 0.4 * device_info(device).multiprocessors
    return busy and min(problem.m, problem.n) >= 256 and problem.batch * problem.m * problem.n * problem.k >= 2**30


def _candidates(problem: Problem, device: int, precision: Precision, provider: Provider) -> Iterator[Choice]:
    """Best first. Lazy, so that the vendor's BLAS is loaded only when its turn comes."""
    if device == CPU:
        if provider is Provider.VENDOR:
            raise UnsupportedError("there is no vendor BLAS for CPU tensors; use provider='own' or 'auto'")
        yield Choice(Kernel.CPU, Precision.FLOAT32)
        return
    own, auto = provider is Provider.OWN, provider is Provider.AUTO
    if precision is Precision.SPLIT and (own or (auto and _repays_splitting(problem, device))):
        yield Choice(Kernel.SPLIT, Precision.SPLIT)
    if auto and _is_small(problem, device):
        yield Choice(Kernel.MMA, Precision.FLOAT32)
    modes = [Precision.TF32, Precision.FLOAT32] if precision is Precision.TF32 else [Precision.FLOAT32]
    if not own and _vendor_loads(provider):
        yield from (Choice(Kernel.VENDOR, mode) for mode in modes)
    if own or auto:
        yield Choice(Kernel.MMA, Precision.FLOAT32)
        yield from (Choice(Kernel.TILED, mode) for mode in modes)


def _vendor_loads(provider: Provider) -> bool:
    try:
        vendor_blas()
    except UnsupportedError as error:
        if provider is Provider.VENDOR:
            raise
        warnings.warn(f"pgemm is using only its own kernels, which are slower when large: {error}", stacklevel=1)
        return False
    return True


def choose(problem: Problem, device: int, precision: Precision, provider: Provider) -> Plan:
    if problem.a.dtype != FLOAT32 or precision not in device_info(device).precisions:
        precision = Precision.FLOAT32
    for choice in _candidates(problem, device, precision, provider):
        if made := _core.plan(choice.kernel, device, choice.precision is Precision.TF32, problem):
            return Plan(choice, *made)
    raise UnsupportedError(f"{vendor_blas()} has no kernel for these dtypes, sizes and strides; use provider='auto'")
