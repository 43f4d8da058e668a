# CUDA 11.8, from Debian 12's non-free.
ARG PARENT
FROM $PARENT
ARG DEBIAN_FRONTEND=noninteractive
# Left out: the static maths libraries and NPP, for their size, and the driver's libraries, which must be the machine's.
RUN for pattern in '*_static*.a' 'libnpp*' 'libcusolverMg*' 'nvidia/current/*'; do \
      echo "path-exclude=/usr/lib/*-linux-gnu/$pattern"; \
    done >/etc/dpkg/dpkg.cfg.d/crosswarp \
 && echo 'path-include=/usr/lib/*-linux-gnu/libcudart_static.a' >>/etc/dpkg/dpkg.cfg.d/crosswarp \
 && sed -i -E 's/^(Components:|deb .*) main$/& contrib non-free/' $(find /etc/apt/ -name '*.list' -o -name '*.sources') \
 && apt-get update \
 && apt-get install -y --no-install-recommends 'nvidia-cuda-toolkit=11.8.*' \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
ENV CUDA_HOME=/usr
