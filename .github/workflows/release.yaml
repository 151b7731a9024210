name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3

      - name: Name the release
        run: |
          echo "VERSION=${GITHUB_REF_NAME#v}" >> "$GITHUB_ENV"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >> "$GITHUB_ENV"

      - name: Build the wheel and the chart, and check that they have the tag's version
        run: |
          sed -i "s|^  repository: streamherd$|  repository: $REGISTRY/streamherd|" charts/streamherd/values.yaml
          make dist
          ls "dist/streamherd-$VERSION.tgz" "dist/streamherd-$VERSION-py3-none-any.whl"

      - name: Publish the image and the chart
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$REGISTRY/streamherd:$VERSION" --push .
          helm=$(.venv/bin/python -m dev.tools helm)
          "$helm" registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          "$helm" push "dist/streamherd-$VERSION.tgz" "oci://$REGISTRY/charts"

      - name: Publish the wheel, the chart and the CRD as a release
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* crds/*.yaml
