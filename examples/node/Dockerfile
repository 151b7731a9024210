# Build it from the repository's root:
#   docker build -f examples/node/Dockerfile -t streamherd-example-node:dev .
ARG NODE_IMAGE=node:22-slim

FROM ${NODE_IMAGE}
WORKDIR /app
COPY examples/node/package.json examples/node/package-lock.json ./
RUN npm ci --omit=dev --no-audit --no-fund && npm cache clean --force
COPY examples/node/worker.mjs .
USER 65532:65532
CMD ["node", "worker.mjs"]
