"""The Lua files, and how they are run."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from redis.exceptions import NoScriptError

from streamherd.streams.client.connect import Client

Argument = bytes | str | int | float

_INCLUDE = re.compile(r"^--#include (\w+)$", re.MULTILINE)


def _source(name: str) -> str:
    text = files("streamherd.streams").joinpath(f"lua/{name}.lua").read_text()
    return _INCLUDE.sub(lambda line: _source(f"lib/{line[1]}"), text)


@dataclass(frozen=True, slots=True)
class Script:
    source: str
    sha: str

    async def __call__(self, client: Client, keys: Sequence[bytes], *arguments: Argument) -> Any:
        try:
            return await client.execute_command("EVALSHA", self.sha, len(keys), *keys, *arguments)
        except NoScriptError:
            # EVAL caches the script on just the node that lacks it.
            return await client.execute_command("EVAL", self.source, len(keys), *keys, *arguments)


@cache
def script(name: str) -> Script:
    """lua/NAME.lua, with each `--#include OTHER` line replaced by lua/lib/OTHER.lua."""
    source = _source(name)
    return Script(source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest())
