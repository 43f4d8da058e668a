# Adds `conda-install PREFIX SPEC...`, for the layers that take packages from conda-forge.
ARG PARENT
FROM $PARENT
ARG DEBIAN_FRONTEND=noninteractive
ARG PIP_INDEX_URL
RUN apt-get update \
 && apt-get install -y --no-install-recommends python3-venv \
 && python3 -m venv /opt/installer \
 && /opt/installer/bin/pip install --no-cache-dir --cert "$SSL_CERT_FILE" 'py-rattler==0.30.*' \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY conda_install.py /opt/installer/
RUN printf '#!/bin/sh\n/opt/installer/bin/python /opt/installer/conda_install.py /tmp/conda "$@" && rm -rf /tmp/conda\n' \
      >/usr/local/bin/conda-install \
 && chmod +x /usr/local/bin/conda-install
