"""The space of configurations, with a third backend in the registry."""

import pytest

from crosswarp.backends import BACKENDS, CPU, CUDA, ROCM
from tests.backends.toy import Toy
from tests.guards.support import fixed, load

MATRIX = 'support: {cpu: true, cuda: ">=12.0", rocm: ">=6.2", toy: ">=1.0"}\nhipify: torch\n'


@pytest.fixture
def toy(monkeypatch):
    backend = Toy()
    monkeypatch.setitem(BACKENDS, backend.name, backend)
    return backend


def test_each_backend_has_its_own_configurations(tmp_path, toy):
    space = load(tmp_path, {}, MATRIX).space
    assert list(space.backends) == [CPU, CUDA, ROCM, toy]
    assert sum(mask.bit_count() for mask in space.backends.values()) == space.everything.bit_count()
    assert [chip.name for chip in space.archs[toy].steps] == ["tpu1", "tpu2", "another tpu arch"]
    assert {"cpu", "toy1.0", "toy1.1", "toy2.0"} <= space.supported_toolkits.keys()
    assert not space.hipified & space.backends[toy]
    assert not space.for_file("a.hip") & space.backends[toy]


@pytest.mark.parametrize("macro", ["__HIPCC__", "USE_ROCM", "__CUDACC__", "HIP_VERSION"])
def test_a_third_backend_has_no_other_vendors_macros(tmp_path, toy, macro):
    project = load(tmp_path, {"a.cu": f"#ifdef {macro}\nvendor\n#else\nother\n#endif\n"}, MATRIX)
    scope = project.scope("a.cu")
    on_toy = project.space.backends[toy]
    assert not scope.may_compile(2) & on_toy
    assert scope.may_compile(4) & on_toy


def test_a_branch_that_only_a_third_backend_takes_is_kept(tmp_path, toy):
    text = "#if CUDART_VERSION >= 11000\ncuda\n#elif HIP_VERSION_MAJOR >= 5\nrocm\n#else\nother\n#endif\n"
    assert "other" in fixed(tmp_path, {"a.cu": text}, MATRIX)
