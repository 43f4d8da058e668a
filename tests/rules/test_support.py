import yaml

KERNEL = """
    #include <cub/cub.cuh>
    #include <cuda.h>
    CUtensorMap map;
    auto add = cub::Sum();
    __global__ void sum(int* x) { *x = __reduce_add_sync(~0u, *x); }
"""
CMAKE = "project(p CUDA)\nadd_library(p SHARED a.cu)\n"


def allowed(project, files, *options):
    done = project.write(files).crosswarp("support", "--format", "json", *options)
    assert done.code == 0, done.err
    return done.json


def bounds(axis):
    return {bound["line"]: bound["values"] for bound in axis["ruled_out"]}


def test_each_bound_comes_with_its_line(project):
    found = allowed(project, {"a.cu": KERNEL})
    releases, archs = found["cuda"]["releases"], found["cuda"]["archs"]
    assert (releases["allowed"][0], releases["allowed"][-1]) == ("12.0", "12.9")
    assert (bounds(releases)[3], bounds(releases)[4][0]) == (["11.8"], "13.0")
    assert (archs["allowed"][0], bounds(archs)[5][-1]) == ("sm_80", "sm_75")
    assert "rocm" not in found
    assert "torch" not in found


def test_it_looks_beyond_what_the_matrix_promises(project):
    found = allowed(project, {"a.cu": "CUtensorMap map;", "matrix.yaml": 'support: {cuda: "12.4"}'})
    assert found["cuda"]["releases"]["allowed"][0] == "12.0"
    assert "13.0" in found["cuda"]["releases"]["allowed"]


def test_text_says_where_the_matrix_promises_too_much(project):
    project.write({"a.cu": KERNEL, "matrix.yaml": 'support: {cuda: ">=12.0", archs: [sm_75+]}'})
    text = project.crosswarp("support").out
    assert text.startswith("CUDA 12.0 to 12.9\n")
    assert "although `support` says >=12.0\n    a.cu:4: auto add = cub::Sum();" in text
    assert "  not CUDA 11.8\n" in text
    assert "although `support` has sm_75\n" in text


def test_an_error_directive_sets_a_bound_only_if_it_depends_on_one(project):
    source = """
        #include <torch/extension.h>
        #ifndef __CUDACC__
        #error use nvcc
        #endif
        #if CUDA_VERSION < 12030
        #error too old
        #endif
        #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 860
        #error too old a chip
        #endif
        #if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 7
        #error too old a torch
        #endif
    """
    found = allowed(project, {"a.cu": source})
    assert bounds(found["cuda"]["releases"]) == {6: ["11.8", "12.0", "12.1", "12.2"]}
    assert found["cuda"]["archs"]["allowed"][0] == "sm_86"
    assert bounds(found["torch"]["releases"]) == {12: ["2.4", "2.5", "2.6"]}


def test_a_release_and_an_arch_may_not_go_together(project):
    source = """
        __global__ void clear(float* to) {
        #if __CUDA_ARCH__ >= 1000
          asm volatile("st.global.v8.f32 [%0], {%1,%1,%1,%1,%1,%1,%1,%1};" ::"l"(to), "f"(0.f));
        #endif
        }
    """
    cuda = allowed(project, {"a.cu": source})["cuda"]
    assert cuda["releases"]["ruled_out"] == []
    (bound,) = cuda["pairs_ruled_out"]
    assert ["12.8", "sm_100"] in bound["values"]
    assert {release for release, _ in bound["values"]} == {"12.8"}


def test_notes_and_silenced_findings_set_no_bound(project):
    source = "#ifdef FANCY\nCUtensorMap a;\n#endif\ncub::Sum b;  // crosswarp: ignore[unavailable-name]\n"
    assert allowed(project, {"a.cu": source})["cuda"]["releases"]["ruled_out"] == []


def test_an_unreadable_file_is_no_pass(project):
    done = project.write({"a.cu": "#if 1\nCUtensorMap map;"}).crosswarp("support")
    assert (done.code, "Not checked: a.cu" in done.out) == (3, True)


def test_init_starts_from_it(project):
    project.write({"a.cu": KERNEL, "CMakeLists.txt": CMAKE})
    assert project.crosswarp("init").code == 0
    text = (project.root / "matrix.yaml").read_text()
    assert yaml.safe_load(text)["support"] == {"cuda": ">=12.0,<13.0", "archs": ["sm_80+"]}
    assert "# limited by a.cu:3, a.cu:4" in text
    assert (project.crosswarp("lint").code, project.crosswarp("plan").code) == (0, 0)


def test_init_keeps_what_the_user_asks_for(project):
    project.write({"a.cu": KERNEL, "CMakeLists.txt": CMAKE})
    text = project.crosswarp("init", "--print", "--support", "cuda>=12.4").out
    assert '  cuda: ">=12.4"\n' in text


def test_an_instruction_that_needs_a_suffix_rules_out_the_plain_arch(project):
    project.write(
        {"a.cu": '__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }', "CMakeLists.txt": CMAKE}
    )
    assert allowed(project, {})["cuda"]["archs"]["allowed"] == ["sm_90a"]
    project.crosswarp("init")
    matrix = yaml.safe_load((project.root / "matrix.yaml").read_text())
    assert [matrix["support"]["archs"], *(row["archs"] for row in matrix["variants"])] == [["sm_90a"]] * 3
    assert (project.crosswarp("lint").code, project.crosswarp("plan").code) == (0, 0)


def test_a_release_with_no_fact_beside_one_that_lacks_the_name_is_not_allowed(project):
    found = allowed(project, {"a.hip": "#include <hip/hip_fp8.h>"})
    assert found["rocm"]["releases"]["allowed"][0] == "6.2"


def test_init_writes_a_row_even_if_only_a_vendor_image_will_do(project):
    source = "#include <hip/hip_runtime.h>\n__global__ void k() { __syncwarp(); }"
    project.write({"a.hip": source, "CMakeLists.txt": "project(p HIP)\nadd_library(p SHARED a.hip)\n"})
    project.crosswarp("init")
    assert project.crosswarp("plan").code == 0


def test_init_keeps_its_guess_if_what_is_allowed_does_not_go_together(project):
    source = "#include <cuda_fp4.h>\nvoid f() { AT_DISPATCH_ALL_TYPES(x.type(), name, g); }\n#include <torch/all.h>"
    setup = "import torch\nsetup(ext_modules=[CUDAExtension('p', ['a.cu'])])"
    assert project.write({"a.cu": source, "setup.py": setup}).crosswarp("init").code == 0
    assert project.crosswarp("lint").code == 1
