# The last layer of a build's image. It lets every call of the toolkit's compiler reach the object cache.
ARG PARENT
FROM $PARENT
USER root
ARG COMPILER
ARG HOME_VARIABLE
ARG USUAL_HOME
COPY wrap_compiler.py /tmp/crosswarp-wrap.py
RUN python3 /tmp/crosswarp-wrap.py "$(command -v "$COMPILER")" "$(printenv "$HOME_VARIABLE")/bin/$COMPILER" "$USUAL_HOME/bin/$COMPILER" \
 && rm /tmp/crosswarp-wrap.py
