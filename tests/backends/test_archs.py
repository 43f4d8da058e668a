import pytest

from crosswarp.backends import Arch
from crosswarp.backends.archs import ArchRange


@pytest.mark.parametrize(
    ("text", "name"),
    [("SM_90", "sm_90"), ("9.0", "sm_90"), ("sm90a", "sm_90a"), ("10.0+ptx", "sm_100+PTX"), ("GFX90A", "gfx90a")],
)
def test_arch_spellings(text, name):
    assert str(Arch.parse(text)) == name


def test_arch_range():
    later = ArchRange.parse("sm_75+")
    assert [Arch(name) in later for name in ("sm_70", "sm_75", "sm_100a", "gfx942")] == [False, True, True, False]
    assert Arch("gfx90a:xnack+") in ArchRange.parse("gfx90a")
    assert not ArchRange.parse("gfx90a:xnack+").and_later
