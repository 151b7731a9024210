"""What docs/architecture.md says of the source, where import-linter and mypy cannot hold it."""

import ast
import re
from collections import Counter

from dev.shell import ROOT

SOURCE = ROOT / "operator/streamherd"
MODULES = {str(path.relative_to(SOURCE)): path.read_text() for path in SOURCE.rglob("*.py")}


def having(pattern):
    return {path for path, text in MODULES.items() if re.search(pattern, text)}


def test_no_class_name_is_defined_twice():
    nodes = (node for text in MODULES.values() for node in ast.parse(text).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef) and node.name[0] != "_")
    assert [name for name, count in names.items() if count > 1] == []


def test_only_streams_sends_commands_or_names_scripts():
    found = having(r"execute_command|run_script|\bgroup\.client\b|client\.(x[a-z]+|eval|get|pipeline)\(")
    assert {path.partition("/")[0] for path in found} == {"streams"}


def test_blame_is_given_in_one_file():
    assert having(r"(?<! is )(?<! is not )Blame\.[A-Z]") == {"policy/blame.py"}


def test_the_files_that_the_architecture_page_names_exist():
    named = re.findall(r"`((?:\w+/)+\w+\.(?:py|lua))`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    places = (SOURCE, SOURCE / "streams", ROOT)
    assert [name for name in named if not any((place / name).exists() for place in places)] == []
