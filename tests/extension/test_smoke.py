"""What holds for every build, with no torch, numpy or GPU."""

import os
import re
import subprocess
import sys
import threading
from array import array

import pgemm
import pytest
from pgemm import Precision, Provider, _core
from pgemm._choice import choose
from pgemm._info import CPU, fp8_of, precisions_of
from pgemm._problem import FLOAT32, Operand, Problem

BUILD = pgemm.build_info()


def python(code, **env):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | env, capture_output=True, text=True, check=False
    )


def test_the_build_is_the_one_that_was_asked_for():
    assert BUILD.backend == os.environ.get("CROSSWARP_BACKEND", BUILD.backend)
    if BUILD.backend == "cpu":
        assert (BUILD.version, BUILD.archs) == (None, ())
        return
    assert BUILD.archs
    if version := os.environ.get("CROSSWARP_VERSION"):
        assert BUILD.version.split(".") == version.split(".")[:2]
    if archs := os.environ.get("CROSSWARP_ARCHS"):
        assert set(BUILD.archs) == set(re.split(r"[;, ]+", archs))


def test_import_loads_neither_torch_nor_blas():
    done = python("import pgemm, sys; print('torch' in sys.modules, 'blas' in open('/proc/self/maps').read())")
    assert done.stdout.split() == ["False", "False"], done.stderr


@pytest.mark.vendor
def test_the_vendor_blas_loads():
    if BUILD.backend == "cpu":
        with pytest.raises(pgemm.UnsupportedError, match="built for the CPU only"):
            pgemm.vendor_blas()
    else:
        assert pgemm.vendor_blas() in {"cuda": ["cuBLASLt"], "rocm": ["hipBLAS", "hipBLASLt"]}[BUILD.backend]


@pytest.mark.parametrize("mode", Precision)
def test_the_precision_switch_round_trips(mode):
    assert pgemm.default_precision() is Precision.FLOAT32
    elsewhere = []
    thread = threading.Thread(target=lambda: elsewhere.append(pgemm.default_precision()))
    with pgemm.precision(mode.value):
        with pytest.raises(KeyError), pgemm.precision(Precision.TF32):
            raise KeyError
        assert pgemm.default_precision() is mode
        thread.start()
        thread.join()
    assert [pgemm.default_precision(), *elsewhere] == [Precision.FLOAT32] * 2


@pytest.mark.parametrize(
    ("arch", "plain", "opted_in"),
    [
        ("sm_75", False, False),
        ("sm_80", True, True),
        ("sm_100", True, True),
        ("gfx90a", False, False),
        ("gfx942", False, True),
        ("gfx1100", False, False),
    ],
)
def test_tf32_needs_the_hardware_and_on_amd_an_opt_in(arch, plain, opted_in, monkeypatch):
    monkeypatch.delenv("HIPBLASLT_ALLOW_TF32", raising=False)
    assert (Precision.TF32 in precisions_of(arch)) == plain
    monkeypatch.setenv("HIPBLASLT_ALLOW_TF32", "1")
    assert (Precision.TF32 in precisions_of(arch)) == opted_in


def test_only_gfx942_takes_the_fnuz_form_of_fp8():
    first = {arch: fp8_of(arch)[:1] for arch in ["sm_80", "sm_90", "gfx90a", "gfx942"]}
    assert first == {"sm_80": (), "sm_90": ("float8_e4m3fn",), "gfx90a": (), "gfx942": ("float8_e4m3fnuz",)}


def test_a_product_of_raw_buffers():
    a, b = array("f", [1, 2, 3, 4, 5, 6]), array("f", [7, 8, 9, 10, 11, 12])
    out, bias = array("f", [0] * 4), array("f", [0.5, -0.5])
    problem = Problem(1, 2, 2, 3, Operand(FLOAT32, 0, 3, 1), Operand(FLOAT32, 0, 1, 2), FLOAT32, bias=True)
    plan = choose(problem, CPU, Precision.FLOAT32, Provider.AUTO)
    _core.run(plan.handle, *(buffer.buffer_info()[0] for buffer in (a, b, out, bias)), 0, 0, 0, 0)
    assert list(out) == [58.5, 63.5, 139.5, 153.5]


def test_no_device_is_a_clear_refusal():
    done = python("import pgemm; pgemm.device_info(0)", CUDA_VISIBLE_DEVICES="-1", HIP_VISIBLE_DEVICES="-1")
    expected = {"cpu": "no GPU backend", "cuda": "no usable CUDA device", "rocm": "no usable ROCm device"}
    assert f"UnsupportedError: {expected[BUILD.backend]}: " in done.stderr
