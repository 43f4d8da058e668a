# ROCm 6.4, from Debian forky. That suite moves, so the version is pinned, and checked again before each build.
ARG PARENT
FROM $PARENT
ARG DEBIAN_FRONTEND=noninteractive
# rocBLAS's kernel data is read only on a GPU: rocm-gpu.Dockerfile adds it.
RUN echo 'path-exclude=/usr/lib/*-linux-gnu/rocblas/*' >/etc/dpkg/dpkg.cfg.d/crosswarp \
 && apt-get update \
 && apt-get install -y --no-install-recommends hipcc 'libamdhip64-dev=6.4.*' libhipblas-dev \
 && ln -s /usr/lib/llvm-*/lib/clang/*/amdgcn /usr/amdgcn \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
ENV ROCM_PATH=/usr
