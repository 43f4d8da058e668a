#!/usr/bin/env bash
# Compile pgemm's kernels against other releases' HIP headers, with the hipcc on PATH. Nothing is linked or run.
# Usage: gemm_hip_headers.sh INCLUDE_DIR...   (docs/pgemm.md says where to get the headers of 6.1 and 6.2)
set -euo pipefail
: "${1:?name one or more folders that hold hip/hip_runtime.h}"
src=$(dirname "$0")/../csrc/src
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for headers in "$@"; do
  version=$(awk '/define HIP_VERSION_M(AJ|IN)OR/ { print $3 }' "$headers/hip/hip_version.h" | paste -sd.)
  for file in "$src"/gpu/*.cu "$src"/gpu/*.cpp; do
    hipcc -x hip --offload-arch={gfx90a,gfx942,gfx1100} -std=c++17 -O3 -DUSE_ROCM -DPGEMM_ARCHS='0' \
      -isystem "$headers" -I "$src" -MD -MF "$scratch/used" -c "$file" -o "$scratch/object"
    if grep -o '[^ ]*/hip/[^ ]*' "$scratch/used" | grep -vF "$headers"; then
      echo "$file read the headers above, which are not in $headers" >&2
      exit 1
    fi
  done
  echo "HIP $version: compiled"
done
