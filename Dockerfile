# Two targets, `extender` and `probe`. BASE is any glibc image with Python 3.11 or later and its venv module.
ARG BASE=docker.io/library/python:3.11-slim

FROM ${BASE} AS environment
ENV PATH=/opt/firstdone/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
RUN python3 -m venv /opt/firstdone

FROM environment AS source
COPY . /source
RUN pip wheel --quiet --no-deps --wheel-dir /wheel /source \
 && project='import tomllib; project = tomllib.load(open("/source/pyproject.toml", "rb"))["project"]' \
 && python3 -c "$project; print(*project['dependencies'], sep='\n')" >/common.txt \
 && python3 -c "$project; print(*project['optional-dependencies']['probe'], sep='\n')" >/probe.txt

# Dependencies are installed before the code, so that an upgrade pushes and pulls only small layers.
# Most of their modules are never used. Those that are get compiled by an import here, since a container
# with a read-only root would compile them at every start.
FROM environment AS dependencies
COPY --from=source /common.txt /probe.txt /opt/firstdone/
RUN pip install --quiet --no-compile --requirement /opt/firstdone/common.txt \
 && python3 -c 'import kubernetes.config, scipy.optimize, uvicorn; from kubernetes.client import ApiClient'

FROM dependencies AS probe
# The default build of this torch carries CUDA 13, which needs driver 580, and is several GB. Another index
# gives another build: ROCm's for AMD's GPUs, CUDA 12's for older drivers and cards, or the CPU's.
ARG TORCH=torch==2.13.0
ARG TORCH_INDEX=
# The probe compiles nothing, so torch's ten thousand headers go, and its tests.
RUN pip install --quiet --no-compile ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "$TORCH" \
 && pip install --quiet --no-compile --requirement /opt/firstdone/probe.txt \
 && cd /opt/firstdone/lib/python3*/site-packages/torch && rm -rf include test bin/test_* && cd / \
 && python3 -c 'import safetensors.torch'
COPY --from=source /wheel /opt/firstdone/wheel
RUN pip install --quiet --no-deps /opt/firstdone/wheel/*.whl \
 && python3 -c 'import firstdone_probe.cli, firstdone_probe.daemon, firstdone_probe.metrics, pynvml'
ENV HOME=/tmp
EXPOSE 9889
ENTRYPOINT ["firstdone-probe"]
CMD ["run"]

FROM dependencies AS extender
COPY --from=source /wheel /opt/firstdone/wheel
RUN pip install --quiet --no-deps /opt/firstdone/wheel/*.whl \
 && python3 -c 'import firstdone.cli.main, firstdone.cli.serve, firstdone.cli.removal, cel_expr_python.cel'
USER 65532:65532
EXPOSE 9888
ENTRYPOINT ["firstdone"]
CMD ["serve"]
