# Adds warpsweep to an image of yours that has a built simulator. From the repository's root:
#
#     docker build -f deploy/Dockerfile --build-arg SIMULATOR_IMAGE=my-gpgpu-sim -t warpsweep .
ARG SIMULATOR_IMAGE

FROM python:3.12-slim AS tools
RUN pip install --no-cache-dir uv

FROM ${SIMULATOR_IMAGE}
COPY --from=tools /usr/local/bin/uv /usr/local/bin/uv
# Simulator images tend to have an old Python, so uv brings its own.
ENV UV_PYTHON_INSTALL_DIR=/opt/python UV_PROJECT_ENVIRONMENT=/opt/warpsweep
RUN --mount=type=bind,target=/source,rw \
    uv sync --project /source --python 3.12 --frozen --no-dev --no-editable --no-cache \
        --compile-bytecode --extra postgres \
    && ln -s /opt/warpsweep/bin/warpsweep /usr/local/bin/warpsweep
WORKDIR /study
ENTRYPOINT ["warpsweep"]
