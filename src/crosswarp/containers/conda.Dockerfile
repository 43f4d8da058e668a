# One Python, in /opt/python. It is installed once, and python.Dockerfile copies it onto each toolchain.
ARG PARENT
FROM $PARENT
ARG CROSSWARP_CONDA_CHANNEL
ARG SPECS
RUN set -f && conda-install /opt/python $SPECS \
 && cp "$SSL_CERT_FILE" /opt/python/ca.crt \
 && printf '[global]\ncert = /opt/python/ca.crt\n' >/opt/python/pip.conf \
 && { /opt/python/bin/python -m compileall -qq -j0 /opt/python/lib || echo 'some files are not valid Python'; }
