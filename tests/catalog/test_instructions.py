import random

import pytest

from ci.facts import instructions_probes, instructions_ptx
from ci.facts.instructions_table import TableWriter
from crosswarp.catalog import instructions
from crosswarp.catalog.instructions import ANY_RELEASE, PtxForm

KINDS = ("ptx", "intrinsics", "amd")


def takes(acceptance, release, arch):
    if (release, arch) in acceptance.taking:
        return True
    if (release, arch) in acceptance.lacking:
        return False
    return None


@pytest.mark.parametrize(
    ("name", "lacking", "taking"),
    [
        ("wgmma.fence.sync.aligned", "12.8 sm_90", "12.8 sm_90a"),
        ("st.global.v8.f32", "12.8 sm_100", "12.9 sm_100"),
        ("cvt.rn.satfinite.e2m1x2.f32", "12.9 sm_120", "12.9 sm_120f"),
        ("cvt.rn.satfinite.e4m3x2.f32", "12.0 sm_89", "12.1 sm_89"),
        ("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", "12.4 sm_75", "12.4 sm_80"),
        ("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", "12.4 sm_70", "12.4 sm_75"),
        ("shfl.down.b32", "11.8 sm_70", "11.8 sm_62"),
        ("%clusterid", "12.0 sm_89", "12.0 sm_90"),
        # These were not probed as they stand.
        ("ld.global.nc.L1::no_allocate.L2::256B.v4.f32", "12.4 sm_75", "12.4 sm_80"),
        ("mbarrier.shared::cta.b64.expect_tx.arrive", "12.4 sm_89", "12.4 sm_90"),
        ("mma.sync.aligned.?.row.col.f32.bf16.bf16.f32", "12.4 sm_75", "12.4 sm_80"),
        ("wgmma.mma_async.sync.aligned.m64n?", "12.8 sm_100a", "12.8 sm_90a"),
    ],
)
def test_a_boundary_of_ptx(name, lacking, taking):
    assert takes(instructions.ptx(name), *lacking.split()) is False
    assert takes(instructions.ptx(name), *taking.split()) is True


@pytest.mark.parametrize(
    "name", ["shfl.sync.down.b32", "add.?.f32", "cvt.rni.?", "setp.lt.?", "ld.global.?", "fma.rn.?"]
)
def test_what_every_arch_has_is_not_taken_for_a_rarer_form(name):
    assert instructions.ptx(name).lacking == frozenset()


def test_what_was_not_probed_is_unknown():
    assert instructions.ptx("frobnicate.b32") is None
    assert instructions.ptx("redux.sync.add.newer.s32") is None
    assert instructions.amd_builtin("__builtin_amdgcn_frobnicate") is None
    redux = instructions.ptx("redux.sync.add.s32")
    assert takes(redux, "11.4", "sm_75") is None
    assert takes(redux, "13.0", "sm_70") is None
    assert takes(instructions.intrinsic("__dp4a"), "12.3", "sm_60") is None  # no nvcc
    assert takes(instructions.intrinsic("__ffma2_rn"), "12.4", "sm_90") is None  # not declared for any arch


def test_intrinsics_and_builtins():
    dp4a = instructions.intrinsic("__dp4a")
    assert [takes(dp4a, "12.4", arch) for arch in ("sm_60", "sm_61", "sm_90a")] == [False, True, True]
    assert takes(instructions.intrinsic("__shfl"), "13.0", "sm_75") is False
    assert instructions.is_hidden("__dp4a")
    assert not instructions.is_hidden("__ballot")
    wmma = instructions.amd_builtin("__builtin_amdgcn_wmma_f32_16x16x16_f16_w64")
    assert [takes(wmma, ANY_RELEASE, arch) for arch in ("gfx942", "gfx1030", "gfx1100")] == [False, False, True]
    # clang's front end accepts this one on gfx942, which has no such instruction.
    mfma = instructions.amd_builtin("__builtin_amdgcn_mfma_i32_32x32x8i8")
    assert [takes(mfma, ANY_RELEASE, arch) for arch in ("gfx90a", "gfx942")] == [True, False]


def test_the_data_is_small():
    assert sum(instructions.data_path(kind).stat().st_size for kind in KINDS) < 500_000


@pytest.mark.parametrize("kind", KINDS)
def test_writing_what_was_read_gives_the_same_file(kind):
    table = instructions.table(kind)
    writer = TableWriter(table.compilers, {release: archs.split() for release, archs in table.archs.items()})
    for group, names in table.names.items():
        for name, key in names.items():
            taking = instructions._acceptance(kind, key).taking
            writer.add(name, taking, group=group, unknown=table.answers[key].unknown.split())
    assert writer.encode() == instructions.data_path(kind).read_bytes()


def test_patterns_expand():
    assert instructions_probes.expand("a(.b|(.c|.d).e|) r") == ["a.b r", "a.c.e r", "a.d.e r", "a r"]


@pytest.mark.slow
@pytest.mark.parametrize(("release", "arch"), [("11.8", "sm_80"), ("12.8", "sm_120a")])
def test_a_batch_gets_the_answers_that_single_statements_get(release, arch):
    probes = random.Random(release).sample(instructions_probes.all_probes(), 150)
    statements = [probe.statement for probe in probes]
    refused, _ = instructions_ptx.refusals(release, arch, statements)
    for probe in probes:
        alone, _ = instructions_ptx.refusals(release, arch, [probe.statement])
        assert bool(alone) == (probe.statement in refused), probe.statement
        if not alone:
            form = PtxForm.parse(probe.name)
            assert form.key in instructions.table("ptx").names[form.group]
            assert takes(instructions.ptx(probe.name), release, arch)
