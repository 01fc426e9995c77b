# From the repository's root: docker build -f docker/Dockerfile -t memoryd .
FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=postgres
WORKDIR /src
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY clients/python/memoryd clients/python/memoryd
COPY server server
RUN python -m venv --without-pip /opt/memoryd \
    && python -m pip --python /opt/memoryd/bin/python install --no-cache-dir \
        --constraint requirements.lock ".[${EXTRAS}]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data memoryd \
    && install --directory --owner memoryd --group memoryd --mode 700 /data
COPY --from=build /opt/memoryd /opt/memoryd
# The model is downloaded into the volume on first use. On this address the server needs a key.
ENV PATH=/opt/memoryd/bin:$PATH \
    MEMORYD_DATA=/data \
    MEMORYD_LISTEN=0.0.0.0:50051 \
    HF_HOME=/data/models
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 50051
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["memoryd", "health"]
ENTRYPOINT ["memoryd"]
CMD ["serve"]
