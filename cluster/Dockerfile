# One image for heads and workers. From the repository's root:
#
#   docker build -f cluster/Dockerfile -t fer-sweep .
#
# PyTorch's wheel brings its CUDA libraries, so a node needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim-bookworm

# KubeRay's probes use wget; Ray's VM launcher uses rsync and ssh, and boto3 on AWS.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/fer
COPY pyproject.toml constraints.txt README.md ./
COPY fer_core fer_core
COPY sweeps sweeps
RUN pip install --no-cache-dir --constraint constraints.txt . boto3

ENV FER_HOME=/fer \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled: \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility

# With this file in its home, Ray doesn't ask cloud metadata addresses where it runs.
RUN echo '{}' > ~/ray_bootstrap_config.yaml
