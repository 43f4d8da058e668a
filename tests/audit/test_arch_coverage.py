import pytest

from crosswarp.audit.arch_coverage import has_ptx
from crosswarp.backends import Arch
from crosswarp.backends.device_code import Fit, Format, Image


@pytest.mark.parametrize(
    ("form", "built", "runs_on", "not_on"),
    [
        ("SASS", "sm_80", "sm_80 sm_86 sm_89", "sm_75 sm_87 sm_90 gfx942"),
        ("SASS", "sm_86", "sm_86 sm_89", "sm_80"),
        ("SASS", "sm_87", "sm_87", "sm_89"),
        ("SASS", "sm_90", "sm_90", "sm_90a sm_100"),
        ("SASS", "sm_90a", "sm_90 sm_90a", "sm_100"),
        ("SASS", "sm_100", "sm_100 sm_103", "sm_100f sm_101 sm_110 sm_120"),
        ("SASS", "sm_100a", "sm_100 sm_100a", "sm_103"),
        ("SASS", "sm_100f", "sm_100 sm_100f sm_103 sm_103f", "sm_100a sm_101 sm_120"),
        ("PTX", "sm_80", "sm_80 sm_87 sm_90 sm_120", "sm_75 sm_90a"),
        ("PTX", "sm_90a", "sm_90 sm_90a", "sm_100"),
        ("PTX", "sm_100f", "sm_103", "sm_120"),
        ("LTO-IR", "sm_80", "", "sm_80"),
        ("gfx", "gfx942", "gfx942 gfx942:xnack+", "gfx90a gfx950 sm_90"),
        ("gfx", "gfx1100", "gfx1100", "gfx1101"),
        ("gfx", "gfx90a:xnack+", "gfx90a:xnack+", "gfx90a gfx90a:xnack-"),
        ("gfx", "gfx90a:sramecc+:xnack-", "gfx90a gfx90a:xnack-", "gfx90a:xnack+ gfx90a:sramecc-"),
        ("gfx", "gfx11-generic", "gfx1100 gfx1151 gfx11-generic", "gfx1200"),
        ("gfx", "gfx9-generic", "gfx906", "gfx90a gfx942"),
    ],
)
def test_what_runs_where(form, built, runs_on, not_on):
    expected = dict.fromkeys(not_on.split(), Fit.NONE)
    for name in runs_on.split():
        is_its_own = name.partition(":")[0].rstrip("af") == built.partition(":")[0].rstrip("af")
        expected[name] = Fit.NATIVE if is_its_own else Fit.COMPATIBLE
        if form == "PTX":
            expected[name] = Fit.JIT
    for name, fit in expected.items():
        chip = Arch.parse(name)
        assert chip.backend.best_fit([Image(Format(form), built)], chip) is fit, name


@pytest.mark.parametrize(("built", "enough"), [("sm_90", True), ("sm_80", False), ("sm_90a", False), ("sm_100", False)])
def test_ptx_for_later_chips(built, enough):
    assert has_ptx([Image(Format.PTX, built), Image(Format.SASS, "sm_90")], Arch.parse("sm_90+PTX")) is enough
