"""The source of earlier releases, out of this repository's history."""

import tempfile
from pathlib import Path

from dev.shell import Unsupported, run, succeeds

RELEASES = {"0.1.0": "b303b46"}


def unpack(version: str, directory: Path) -> Path:
    commit = RELEASES[version]
    if not succeeds("git", "cat-file", "-e", f"{commit}^{{commit}}"):
        raise Unsupported(
            f"This clone lacks {commit}, which is release {version}: run git fetch --unshallow."
        )
    with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
        run("git", "archive", "--output", archive.name, commit)
        run("tar", "--extract", "--file", archive.name, "--directory", directory)
    return directory
