# The torch wheels carry their own CUDA libraries, so the base flavour is enough.
ARG BASE=nvidia/cuda:13.0.3-base-ubuntu24.04@sha256:7c7413a56200486f71f181cad9310f6fd31b6bb21816ade15fc9c1e1e927a5c1
FROM ${BASE}

# The compiler and headers are for the kernels that torch builds at run time. Versions are not pinned,
# because the distribution withdraws each one at its next security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates g++ python3 python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH} LANG=C.UTF-8

WORKDIR /opt/repro
COPY requirements.lock ./
RUN pip install --no-cache-dir --require-hashes --requirement requirements.lock

COPY pyproject.toml README.md LICENSE source/
COPY repro source/repro
COPY spec source/spec
COPY artifacts/published source/artifacts/published
# The folders are open to all, so that the image works under `--user` with any uid.
RUN chmod -R a+rX source \
    && pip install --no-cache-dir --no-deps --no-build-isolation ./source \
    && mv source/spec spec \
    && rm -r source \
    && useradd --no-log-init --uid 10001 --home-dir /home/repro repro \
    && install -d -m 1777 /home/repro /results /data

ARG REPRO_COMMIT=
# NVML, which meters the GPU, comes with the `utility` capability. The base image would refuse to start on an
# old driver; with that check lifted, `repro` names the driver that it needs, and reading results still works.
ENV REPRO_COMMIT=${REPRO_COMMIT} \
    REPRO_CONTAINER=1 \
    REPRO_ARTIFACTS=/results \
    REPRO_DATA=/data \
    HOME=/home/repro \
    USER=repro \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_DISABLE_REQUIRE=1

# Everything that is written lies on a volume, so the root may be read-only.
VOLUME ["/results", "/data", "/home/repro", "/tmp"]
USER 10001
ENTRYPOINT ["repro"]
CMD ["--help"]
