# Debian, with the build tools that every variant has.
ARG PARENT
FROM $PARENT
ARG DEBIAN_FRONTEND=noninteractive
COPY ca.crt /usr/local/share/ca-certificates/crosswarp.crt
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git make \
 && update-ca-certificates \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
ENV LANG=C.UTF-8 SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
