from crosswarp.findings import Finding
from crosswarp.pipeline.store import Store
from crosswarp.reports.terminal import summary
from tests.reports.samples import result

NOTE = Finding(path="k.so", line=None, kind="note", rule="partial-arch", message="only 1 of 2 files has it")


def test_the_audits_notes_reach_the_terminal_once_for_all_variants(tmp_path):
    results = [result(None, name, "audit", findings=(NOTE,)) for name in ("cuda12.4", "cuda13.0")]
    assert "note [partial-arch] k.so: only 1 of 2 files has it (cuda12.4, cuda13.0)" in summary(results, tmp_path)


def test_the_audits_notes_reach_every_report(project):
    head = project.commit(files={"matrix.yaml": "build: make\nvariants: [{cuda: 12.4}]"})
    Store(project.root / ".crosswarp").save(result(head, "cuda12.4", "audit", findings=(NOTE,)))
    project.crosswarp("report", "--no-guards")
    for name in ("summary.md", "index.html", "junit.xml"):
        assert "only 1 of 2 files has it" in (project.root / ".crosswarp/report" / name).read_text(), name
