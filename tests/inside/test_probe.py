import pytest

from crosswarp.inside.probe import toolkit_variables
from tests.support import Project


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """A compiler whose toolkit is in `usual` and in `other`, while `wrapper` has only a script of that name."""
    for home in ("usual", "other", "wrapper"):
        Project(tmp_path).write({f"{home}/bin/toycc": "#!/bin/sh\n"})
        (tmp_path / home / "bin/toycc").chmod(0o755)
    Project(tmp_path).write({"usual/toy.h": "", "other/toy.h": ""})
    monkeypatch.delenv("TOY_HOME", raising=False)
    monkeypatch.setenv("CROSSWARP_OUT", f"{tmp_path}/job/out")
    return {"name": "toycc", "home_variable": "TOY_HOME", "usual_home": f"{tmp_path}/usual", "header": "toy.h"}


def test_the_toolkit_on_path_is_taken_as_it_is(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/other/bin")
    assert toolkit_variables(compiler) == {"TOY_HOME": f"{tmp_path}/other"}


def test_a_wrapper_on_path_is_no_toolkit(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/job/site/bin:{tmp_path}/wrapper/bin")
    path = f"{tmp_path}/usual/bin:{tmp_path}/wrapper/bin"
    assert toolkit_variables(compiler) == {"TOY_HOME": f"{tmp_path}/usual", "PATH": path}


def test_the_home_variable_wins_over_path(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/usual/bin")
    monkeypatch.setenv("TOY_HOME", f"{tmp_path}/other")
    assert toolkit_variables(compiler)["PATH"] == f"{tmp_path}/other/bin:{tmp_path}/usual/bin"
