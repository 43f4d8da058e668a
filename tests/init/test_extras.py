import json
import re
import shutil
import subprocess
from importlib import metadata

import pytest
import yaml

from crosswarp.init import extras
from tests.init.projects import CMAKE


@pytest.fixture
def written(project):
    project.git("branch", "-m", "trunk")
    assert project.write(CMAKE).crosswarp("init", "--workflows").code == 0
    return project


def test_workflows_call_only_each_other_and_never_install_the_users_project_as_crosswarp(written):
    texts = {path.name: path.read_text() for path in (written.root / ".github/workflows").iterdir()}
    called = re.findall(r"uses: \./(\S+)", "".join(texts.values()))
    assert called
    assert (written.root / "noxfile.py").read_text() == extras.NOXFILE
    assert all((written.root / name).is_file() for name in called)
    jobs = [job for text in texts.values() for job in yaml.safe_load(text)["jobs"].values() if "uses" in job]
    assert {job["with"]["crosswarp"] for job in jobs} == {"${{ vars.CROSSWARP }}", "${{ inputs.crosswarp }}"}
    assert 'branches: ["trunk"]' in texts["crosswarp-pull-request.yml"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_them(written):
    subprocess.run(["actionlint"], cwd=written.root, check=True)


def test_the_source_is_pinned_and_has_no_password(tmp_path, monkeypatch):
    origin = {"url": "https://me:secret@example.invalid/c.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(tmp_path))
    assert extras.own_source() == "git+https://example.invalid/c.git@abc"
