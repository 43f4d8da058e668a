# The thin layer over a toolchain, be it ours, a vendor's or a user's.
ARG PARENT
ARG PYTHON
FROM $PYTHON AS python
FROM $PARENT
COPY --from=python /opt/python /opt/python
ENV PATH=/opt/python/bin:$PATH
