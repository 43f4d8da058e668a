import pytest

from tests.rules.hazards.support import RDNA, ROCM, hazards, rules

HEADER = "#if {}\n#define WARP_SIZE 64\n#else\n#define WARP_SIZE 32\n#endif\n"
KERNEL = """
#include "warp.h"
__global__ void row_max(float* out) {{
  float top = out[threadIdx.x];
  for (int step = {}; step > 0; step /= 2) top = fmaxf(top, __shfl_xor(top, step));
  if (threadIdx.x % WARP_SIZE == 0) out[threadIdx.x] = top;
}}
void launch(float* out) {{ row_max<<<1, {}>>>(out); }}
"""


def test_the_warp_size_incident(tmp_path):
    header = HEADER.format("defined(__GFX9__) || !defined(__HIP_DEVICE_COMPILE__)")
    ladder, size = hazards(tmp_path, {"warp.h": header, "max.cu": KERNEL.format(16, "WARP_SIZE")})
    assert (ladder.rule, ladder.path, ladder.line) == ("short-shuffle", "max.cu", 4)
    assert size.message == "WARP_SIZE is 64 in the host pass and 32 on gfx1100; host code uses it at max.cu:7"
    assert rules(tmp_path, {}, RDNA) == ["split-warp-size"]
    assert rules(tmp_path, {}, ROCM.replace(", gfx1100", "")) == ["short-shuffle"]

    mended = {"warp.h": HEADER.format("defined(__GFX9__)"), "max.cu": KERNEL.format("WARP_SIZE / 2", "device_warp()")}
    assert rules(tmp_path, mended) == []


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (
            "#ifdef __GFX9__\nconstexpr int kWave = 64;\n#else\nconstexpr int kWave = 32;\n#endif",
            "32 in the host pass and 64",
        ),
        ("#define kWave __AMDGCN_WAVEFRONT_SIZE  // lanes", "64 in the host pass and 32"),
    ],
)
def test_host_code_uses_a_device_constant(tmp_path, definition, message):
    (finding,) = hazards(
        tmp_path, f"{definition}\nint threads() {{ return 4 * kWave; }}\n", ROCM.replace("6.2", "6.2,<7")
    )
    assert message in finding.message
