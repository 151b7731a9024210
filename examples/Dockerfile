# One image for all the Python examples. Build it from the repository's root:
#   docker build -f examples/Dockerfile -t streamherd-examples:dev .
ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS library
WORKDIR /src
COPY requirements/build.txt .
RUN pip install --no-cache-dir --requirement build.txt
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
RUN pip install --no-cache-dir --no-deps --no-build-isolation --prefix /install .

FROM ${BASE_IMAGE}
COPY requirements/examples.txt /app/requirements.txt
RUN pip install --no-cache-dir --no-deps --requirement /app/requirements.txt
COPY --from=library /install /usr/local
COPY examples/*/*.py /app/
WORKDIR /app
USER 65532:65532
