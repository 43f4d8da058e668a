KERNEL = "#include <cublas_v2.h>\n__global__ void one(float* a) { *a = CUBLAS_VER_MAJOR; }\n"
MATRIX = """
    build: nvcc -shared -Xcompiler -fPIC -arch=sm_80 a.cu -lcublas -o "$CROSSWARP_OUT/a.so"
    checks:
      load: python -c "import ctypes, iniconfig; ctypes.CDLL('$CROSSWARP_OUT/a.so')"
    requires: {checks: iniconfig}
    variants: [{cuda: 12.4}, {rocm: 6.4}]
"""


def test_cuda_builds_with_no_engine_and_the_rest_is_listed(project):
    project.write({"matrix.yaml": MATRIX, "a.cu": KERNEL})
    done = project.run(runtime="auto", env={"DOCKER_HOST": f"unix://{project.root}/none"})
    assert done.code == 0, done.out
    load = done.results["cuda12.4", "load"]
    assert (load["status"], load["environment"]["runtime"]) == ("passed", "prefix")
    assert load["environment"]["compiler"].startswith("12.4.")
    assert "start Docker or Podman" in done.results["rocm6.4", "build"]["reason"]


def test_a_failed_install_is_an_infrastructure_error(project):
    project.write({"matrix.yaml": "build: x\nvariants: {cpu: true}"})
    done = project.run(runtime="prefix", env={"CROSSWARP_CONDA_CHANNEL": (project.root / "empty").as_uri()})
    assert (done.code, done.statuses["cpu", "build"]) == (3, "error")
    assert "could not install gxx=12" in done.results["cpu", "build"]["cause"]["message"]
