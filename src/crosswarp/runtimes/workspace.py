"""The layout of a job's workspace, and the shell that enters it. Both are the same in every runtime."""

from crosswarp.git.step_repository import START

FOLDERS = ("src", "out", "site", "evidence", "home", "tmp")
BENCH_JSON = "bench.json"
METRICS_JSON = "metrics.json"
COMPILER_CACHE = "CROSSWARP_COMPILER_CACHE"

_ENTER = f"""
export HOME="$PWD/home" TMPDIR="$PWD/tmp" CROSSWARP_OUT="$PWD/out" GIT_CEILING_DIRECTORIES="$PWD"
export CROSSWARP_BENCH_JSON="$PWD/evidence/{BENCH_JSON}" CROSSWARP_METRICS_JSON="$PWD/evidence/{METRICS_JSON}"
export PATH="$PWD/site/bin:$PWD/home/.local/bin:$PATH" PYTHONPATH="$PWD/site${{PYTHONPATH:+:$PYTHONPATH}}"
export USER=crosswarp PYTHONUNBUFFERED=1 PIP_DISABLE_PIP_VERSION_CHECK=1
if [ -n "${COMPILER_CACHE}" ]; then
  printf '#!/bin/sh\\nexec python3 -IS "$0.py" "$@"\\n' >tools/compile && chmod +x tools/compile
  for language in C CXX CUDA HIP; do export "CMAKE_${{language}}_COMPILER_LAUNCHER=$PWD/tools/compile"; done
  export PYTORCH_NVCC="$(printf '%q %q' "$PWD/tools/compile" "$CUDA_HOME/bin/nvcc")"
  [ "$CROSSWARP_BACKEND" = cuda ] || unset PYTORCH_NVCC
fi
cd src && if [ -f ../{START} ]; then cd "./$(<../{START})"; fi && exec bash -e -o pipefail -c "$1"
"""

PROMPT = 'PS1="($CROSSWARP_VARIANT) \\W> " exec bash --norc -i'


def entry(command: str) -> list[str]:
    """The arguments that run `command`, to be started in the workspace's top folder."""
    return ["bash", "-c", _ENTER, "crosswarp", command]
