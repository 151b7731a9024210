ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY requirements/build.txt .
RUN pip install --no-cache-dir --requirement build.txt
COPY pyproject.toml README.md LICENSE ./
COPY operator operator
RUN pip install --no-cache-dir --no-deps --no-build-isolation --prefix /install .

FROM ${BASE_IMAGE}
COPY requirements/operator.txt /usr/local/share/streamherd/requirements.txt
RUN pip install --no-cache-dir --no-deps --requirement /usr/local/share/streamherd/requirements.txt
COPY --from=build /install /usr/local
USER 65532:65532
ENTRYPOINT ["streamherd"]
CMD ["operator"]
