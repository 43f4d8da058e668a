# CUDA 12 and later, from conda-forge.
ARG PARENT
FROM $PARENT
ARG CROSSWARP_CONDA_CHANNEL
ARG SPECS
RUN set -f && conda-install /opt/cuda $SPECS
ENV CUDA_HOME=/opt/cuda/home PATH=/opt/cuda/bin:$PATH LD_LIBRARY_PATH=/opt/cuda/home/lib64
