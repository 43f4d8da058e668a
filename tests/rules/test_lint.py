ROCM = 'support: {rocm: ">=6.2", archs: [gfx942, gfx1100]}\n'
BALLOT = "__device__ int f(bool x) { return __popc(__ballot(x)); }"


def test_findings_comments_and_the_baseline(project):
    project.write({"matrix.yaml": ROCM, "a.cu": BALLOT, "b.cu": f"// crosswarp: ignore[narrow-ballot]\n{BALLOT}"})
    done = project.crosswarp("lint", "--format", "json")
    assert done.code == 1
    assert [(found["path"], found["line"], found["kind"]) for found in done.json["findings"]] == [("a.cu", 1, "hazard")]
    assert project.crosswarp("lint", "--support", "archs=gfx1100").code == 0
    assert project.crosswarp("lint", "--update-baseline").code == 0
    assert project.crosswarp("lint").code == 0


def test_a_bad_file_is_named_and_the_scan_goes_on(project):
    project.write({"matrix.yaml": ROCM, "a.cu": BALLOT, "b.cu": f"#if A\n{BALLOT}", "c.cu": b"\0"})
    found = project.crosswarp("lint", "--format", "json").json["findings"]
    assert [finding["kind"] for finding in found] == ["hazard", "unreadable", "unreadable"]


def test_our_own_extension_is_clean(project):
    project.copy_pgemm()
    done = project.crosswarp("lint", "--support", "rocm>=6.1,<7", "--format", "json")
    assert (done.code, done.json["findings"]) == (0, [])
