"""A project with one kernel, which this machine's nvcc 13.0 sweeps in seconds."""

MATRIX = """
    support: {cuda: "13.0", archs: [sm_75, sm_80, sm_86, sm_89, sm_90]}
    build: {run: sh src/build.sh, inputs: [src]}
    variants: [{cuda: 13.0, archs: [sm_80]}]
"""
BUILD = """
    for arch in $(echo "$CROSSWARP_ARCHS" | tr ';' ' '); do
      flags="$flags -gencode arch=compute_${arch#sm_},code=$arch"
    done
    nvcc -shared -Xcompiler -fPIC $flags src/kernel.cu -o "$CROSSWARP_OUT/kernel.so"
"""
KERNEL = "__global__ void kernel(int *out) { *out = 1; }\n"
NEEDS_SM_80 = "__global__ void kernel(int *out) { *out = __reduce_add_sync(~0u, 1); }\n"
FILES = {"matrix.yaml": MATRIX, "src/build.sh": BUILD, "src/kernel.cu": KERNEL}


def states(done):
    """Map each arch of `run --sweep --format json` to what became of it."""
    return {pair["arch"]: pair["state"] for pair in done.json["pairs"]}


def builds(done):
    """List the builds that a sweep started."""
    started = [line.split()[0] for line in done.err.splitlines() if line.endswith(" build ...")]
    return [name.removeprefix("sweep-cuda13.0-") for name in started]
