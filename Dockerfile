# One image for the operator and the agent. Give BASE a digest for a build that is the same every time.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
RUN python3 -m venv --without-pip /opt/muster
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY operator operator
RUN python3 -m pip --python /opt/muster/bin/python install --no-cache-dir --constraint constraints.txt .
# Half of that never runs in a cluster: the sandbox's downloader, the generated Kubernetes client, spare CEL extensions.
RUN python3 -m pip --python /opt/muster/bin/python uninstall --yes py-rattler \
    && cd /opt/muster/lib/python3*/site-packages \
    && rm -r kubernetes_asyncio/client/api numpy/distutils numpy/f2py numpy/testing \
    && find kubernetes_asyncio/client/models -type f \
        ! -name '__init__.*' ! -name 'v1_object_meta.*' ! -name 'v1_owner_reference.*' -delete \
    && find cel_expr_python/ext -type f ! -name 'ext_bindings.*' ! -name 'ext_optional.*' ! -name 'ext_strings.*' -delete \
    && find numpy -name tests -prune -exec rm -r {} + \
    && find . -name '*.pyi' -delete

FROM ${BASE}
COPY --from=build /opt/muster /opt/muster
ENV PATH=/opt/muster/bin:$PATH PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["muster"]
CMD ["operator", "--listen=:8080"]
