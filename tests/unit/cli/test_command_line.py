"""Help, completion, and what happens without the operator extra."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from streamherd.cli import display

SLOW_TO_IMPORT = ["asyncio", "pydantic", "redis", "kubernetes", "aiohttp", "kopf", "rich", "yaml"]


def run_without(modules, code, *words):
    barred = f"import sys; sys.modules.update(dict.fromkeys({modules}))"
    return subprocess.run([sys.executable, "-c", f"{barred}\n{code}", *words], capture_output=True, text=True)


def test_no_help_needs_a_slow_import():
    code = """from streamherd.cli import root
for words in [[], ["dlq", "replay"], *([name] for name in root.list_commands(None))]:
    root([*words, "--help"], standalone_mode=False)"""
    done = run_without(SLOW_TO_IMPORT, code)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", ["operator", "status", "pending"])
def test_a_command_that_needs_the_extra_says_so_in_one_line(command):
    done = run_without(["kubernetes", "aiohttp", "kopf"], "from streamherd.cli import main; main()", command)
    [line] = done.stderr.splitlines()
    assert "[operator]" in line


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["d"], ["dlq", "doctor", ":4"]),
        (["-n", "shop", "dlq", "p"], ["purge", ":4"]),
        (["status", "-o", ""], ["json", "yaml", "wide", ":4"]),
        (["status", "--kubeconfig", ""], [":0"]),
        (["status", "--kubeconfig", "/dev/null", ""], [":4"]),
    ],
)
def test_kubectl_is_told_what_may_come_next(words, expected):
    program = Path(sys.executable).with_name("kubectl_complete-scg")
    done = subprocess.run([program, *words], capture_output=True, text=True, check=True)
    assert [line.partition("\t")[0] for line in done.stdout.splitlines()] == expected


def test_a_long_list_in_yaml_reads_back_whole(capsys):
    document = {"items": [{"id": n, "text": "- a: b\n" * (n % 3)} for n in range(450)], "complete": True}
    display.emit(document, "yaml")
    assert yaml.safe_load(capsys.readouterr().out) == document
