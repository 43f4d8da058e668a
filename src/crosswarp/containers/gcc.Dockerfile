# The host compiler: Debian's where it has that version, since only Debian's sees `requires.system`.
ARG PARENT
FROM $PARENT
ARG DEBIAN_FRONTEND=noninteractive
ARG CROSSWARP_CONDA_CHANNEL
ARG GCC
RUN apt-get update \
 && if apt-cache show "g++-$GCC" 2>/dev/null | grep -q ^Filename; then \
      apt-get install -y --no-install-recommends "g++-$GCC" \
      && mkdir -p /opt/gcc/bin \
      && for name in gcc cc; do ln -s "/usr/bin/gcc-$GCC" /opt/gcc/bin/$name; done \
      && for name in g++ c++; do ln -s "/usr/bin/g++-$GCC" /opt/gcc/bin/$name; done; \
    else conda-install /opt/gcc "gxx=$GCC" binutils; fi \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/gcc/bin:$PATH
