# One layer of Python packages: the row's torch, or `requires`.
ARG PARENT
FROM $PARENT
USER root
ARG PIP_INDEX_URL
COPY requirements.txt /tmp/crosswarp-requirements.txt
RUN PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --root-user-action=ignore -r /tmp/crosswarp-requirements.txt \
 && rm /tmp/crosswarp-requirements.txt
