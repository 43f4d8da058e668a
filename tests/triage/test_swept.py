from tests.pipeline.sweep.support import FILES, KERNEL, MATRIX
from tests.records.support import needs, needs_nvcc

pytestmark = [needs(), needs_nvcc]

BREAKS_ALL_BUT_SM_80 = "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 800\n#error planted\n#endif\n" + KERNEL


def test_one_pair_is_triaged_for_each_cause_and_the_others_are_named(project):
    good = project.commit("start", {**FILES, "matrix.yaml": MATRIX.replace(", sm_89, sm_90", "")})
    assert project.run("--sweep").code == 0
    culprit = project.commit("break", {"src/kernel.cu": BREAKS_ALL_BUT_SM_80})
    project.commit("later", {"README": ""})
    assert project.run("--sweep").code == 1

    done = project.crosswarp("triage", "--runtime", "host", "--format", "json")
    (report,) = done.json["reports"]
    assert (done.code, report["verdict"], report["culprit"], report["good"]) == (1, "revert-verified", culprit, good)
    assert (report["variants"], report["alike"]) == (["sweep-cuda13.0-sm_86"], ["sweep-cuda13.0-sm_75"])
    assert report["passing"] == ["cuda13.0"]

    resumed = project.crosswarp("triage", "--resume", "--results", ".crosswarp", "--format", "json")
    assert resumed.json["reports"] == [report]
