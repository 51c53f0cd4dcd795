# The server and the workers share this image. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t tuner .

# Ray needs the same Python, to the patch release, on every machine of a cluster.
ARG BASE_IMAGE=python:3.11.14-slim-bookworm
FROM ${BASE_IMAGE}

# cpu or cuda. PyTorch's CUDA wheels bring their own CUDA libraries, so one base serves both.
ARG DEVICE=cpu
# Triton compiles a C launcher for each kernel at run time. Debian drops superseded versions from
# its archive, so a pin here would break the build.
# hadolint ignore=DL3008
RUN case "${DEVICE}" in \
      cpu) ;; \
      cuda) apt-get update \
        && apt-get install -y --no-install-recommends gcc libc6-dev \
        && rm -rf /var/lib/apt/lists/* ;; \
      *) echo "DEVICE must be cpu or cuda, not '${DEVICE}'." >&2; exit 1 ;; \
    esac

RUN useradd --create-home --uid 10001 --user-group tuner \
    && install -d -o tuner -g tuner /srv/tuner /srv/tuner/sweeps \
    && python -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH}

WORKDIR /opt/tuner
COPY pyproject.toml constraints.txt docker/requirements.py ./
# Extras of pyproject.toml, such as text, with commas between them.
ARG EXTRAS=""
# PyPI's PyTorch is the CUDA build. Only torch itself is taken from this index.
ARG TORCH_CPU_INDEX=https://download.pytorch.org/whl/cpu
# The versions are in constraints.txt.
# hadolint ignore=DL3013
RUN python requirements.py "${EXTRAS}" > requirements.txt \
    && if [ "${DEVICE}" = cpu ]; then \
      pip install --no-cache-dir --constraint constraints.txt --no-deps \
        --index-url "${TORCH_CPU_INDEX}" torch; \
    fi \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt

# An edit of the source rebuilds only from here, and downloads nothing: torch brought setuptools.
COPY . source
RUN pip install --no-cache-dir --no-deps --no-build-isolation ./source \
    && pip check \
    && rm -r source

# numba would keep its compiled kernels beside the installed source, which belongs to root.
ENV NUMBA_CACHE_DIR=/home/tuner/.cache/numba \
    PYTHONUNBUFFERED=1
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /srv/tuner
EXPOSE 8000 8265
CMD ["tuner", "--help"]
