import pytest

from tests.rules.hazards.support import RDNA, rules

LADDER = "for (int o = 16; o > 0; o >>= 1) x += __shfl_down(x, o);"
UNROLLED = "".join(f"x = fmaxf(x, MY_SHFL_XOR_SYNC(ALL, x, {step}));\n" for step in (16, 8, 4, 2, 1))


def device(body):
    return f"__device__ void f(float x) {{\n{body}\n}}\n"


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (device(LADDER), "short-shuffle"),
        (device(UNROLLED), "short-shuffle"),
        (device(LADDER.replace("x, o", "x, o, warpSize")), "short-shuffle"),
        (device("for (int d = 1; d < 32; d *= 2) { x += __shfl_up(x, d); }"), "short-shuffle"),
        (device(f"int lane = threadIdx.x % warpSize, word = i / 32; {LADDER}"), "short-shuffle"),
        (f"#define SUM(x) \\\n  {LADDER}\n", "short-shuffle"),
        ("#define ALL 0xFFFFFFFFu\n" + device("x = __shfl_sync(ALL, x, 0);"), "narrow-mask"),
        ("constexpr unsigned kAll = 0xffffffff;\n" + device("x = __any_sync(kAll, x);"), "narrow-mask"),
        (device("const uint32_t votes = __ballot(x);"), "narrow-ballot"),
        (device("auto below = __ballot(x) & ((1u << lane_id) - 1);"), "narrow-ballot"),
    ],
)
def test_32_lanes_are_assumed(tmp_path, source, rule):
    assert rules(tmp_path, source) == [rule]
    assert rules(tmp_path, f"#ifndef USE_ROCM\n{source}#endif\n") == []
    assert rules(tmp_path, source, 'support: {cuda: ">=12.0"}\n') == []
    assert rules(tmp_path, source, RDNA) == [rule] * (rule == "narrow-mask")


@pytest.mark.parametrize(
    "source",
    [
        device(LADDER.replace("16", "warpSize / 2")),
        device(LADDER.replace("x, o", "x, o, 32")),
        device(f"int lane = threadIdx.x % 32; {LADDER}"),
        "#define WARP_SIZE 32\n"
        + device(f"int lane = threadIdx.x % WARP_SIZE; {LADDER.replace('16', 'WARP_SIZE / 2')}"),
        device("\n#ifdef __GFX9__\nx = fmaxf(x, __shfl_xor(x, 32));\n#endif\n" + UNROLLED),
        device(f"\n#ifndef __GFX9__\n{LADDER}\n#endif"),
        device(f'// {LADDER}\nputs(R"({LADDER})");'),
        "#ifdef USE_ROCM\n#define __shfl_sync(m, x, l) __shfl(x, l)\n#endif\n"
        + device("__shfl_sync(0xffffffff, x, 0);"),
        device("x = __shfl_sync(0xffffffffffffffff, x, 0) + __shfl_sync(0xffffffffull, x, 0);"),
        device("unsigned long long int votes = __ballot(x) & ((1ull << lane) - 1);"),
        device(LADDER.replace("__shfl", "tile.shfl")),
        device("int bit = 1 << lane;"),
    ],
)
def test_right_at_both_widths(tmp_path, source):
    assert rules(tmp_path, source) == []


LONG = "long" * 30
OTHER = "__device__ void g() { const unsigned long long all = ~0ull; }\n"


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (device(f"for (int o = 16; o; o /= 2) {{ {'x += 1;' * 200} x += __shfl_down(x, o); }}"), "short-shuffle"),
        (device(LADDER.replace("__shfl_down", f"shfl_down_{LONG}<{LONG}>")), "short-shuffle"),
        (device(f"int word = bit / 32; {LADDER}"), "short-shuffle"),
        (device(f"x = fminf(x, 32); {UNROLLED}"), "short-shuffle"),
        (device(f"auto below = __ballot(x) & (1u << {LONG}_lane);"), "narrow-ballot"),
        (f"constexpr {LONG} kAll = 0xffffffff;\n" + device("__any_sync(kAll, x);"), "narrow-mask"),
        (OTHER + device("const unsigned all = 0xffffffff; __any_sync(all, x);"), "narrow-mask"),
        (
            "#if ROCM_VERSION >= 70000\n#define ALL ~0ull\n#else\n#define ALL ~0u\n#endif\n"
            + device("__any_sync(ALL, x);"),
            "narrow-mask",
        ),
        (device(f"constexpr int n = {'1 + ' * 100} warpSize;"), "removed-macro"),
    ],
    ids=range(9),
)
def test_no_length_or_count_turns_a_finding_off(tmp_path, source, rule):
    assert rules(tmp_path, source) == [rule]


def test_a_functions_own_constant_hides_the_files(tmp_path):
    source = "const unsigned all = 0xffffffff;\n" + device("const auto all = ~0ull; __any_sync(all, x);")
    assert rules(tmp_path, source) == []


@pytest.mark.parametrize(
    ("guard", "mask", "expected"),
    [("ifdef", "unsigned", []), ("ifndef", "unsigned", ["narrow-mask"]), ("ifdef", "unsigned long", ["narrow-mask"])],
)
def test_a_projects_own_overload(tmp_path, guard, mask, expected):
    shim = f"#{guard} USE_ROCM\n__device__ int __any_sync({mask} mask, int x);\n#endif\n"
    use = device("__any_sync(0xffffffff, x);")
    assert rules(tmp_path, {"shim.h": shim, "a.cu": f'#include "shim.h"\n{use}'}) == expected
    assert rules(tmp_path, {"shim.h": shim, "a.cu": use}) == ["narrow-mask"]
