"""A build's record settles what the sources and scripts leave open."""

from tests.records.support import build, needs, needs_nvcc

pytestmark = [needs_nvcc, needs()]

REDUX = 'asm("redux.sync.add.s32 %0, %0, -1;" : "+r"(*p));'


def start(project, files, archs):
    matrix = f"""
        support: {{cuda: "13.0", archs: [sm_75, sm_80]}}
        build: nvcc -arch={archs} -c {next(iter(files))} -o "$CROSSWARP_OUT/k.o"
        variants: [{{cuda: 13.0, archs: [{archs}]}}]
    """
    project.commit("start", {"matrix.yaml": matrix, **files})


def kinds(project):
    return [finding["kind"] for finding in project.crosswarp("lint", "--format", "json").json["findings"]]


def test_a_passing_build_shows_that_a_template_is_not_used(project):
    source = f"template <int N> __global__ void sum(int* p) {{ {REDUX} }}\n"
    start(project, {"k.cu": source}, "sm_75")
    assert kinds(project) == ["note"]
    build(project)
    assert kinds(project) == []
    assert kinds(project.write({"k.cu": source + "template __global__ void sum<1>(int*);\n"})) == ["note"]


def test_a_record_shows_that_a_file_has_no_archs_of_its_own(project):
    start(project, {"ampere.cu": f"__global__ void sum(int* p) {{ {REDUX} }}\n"}, "sm_80")
    assert kinds(project) == ["note"]
    build(project)
    assert kinds(project) == ["hazard"]


def test_a_source_that_the_build_leaves_out_is_not_judged(project):
    start(project, {"k.cu": "__global__ void k() {}\n", "old.cu": "int a = cudaThreadSynchronize();\n"}, "sm_80")
    assert kinds(project) == ["hazard"]
    build(project)
    assert kinds(project) == []
