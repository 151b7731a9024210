"""The variables, the flags and the local lock on a name."""

import signal
import sys
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from streamherd.api.problem import Problem
from streamherd.cli import root
from streamherd.engine.name_lock import lock_name
from streamherd.worker import Settings

LEAST = {"STREAM_NAME": "jobs", "CONSUMER_GROUP": "workers"}


def streams(**variables):
    return [(each.name, each.weight) for each in Settings.from_environment(LEAST | variables).config.streams]


def test_streams_come_from_the_richest_variable():
    assert streams(STREAM_NAME=" jobs\n") == [("jobs", 1)]
    assert streams(STREAM_NAMES="jobs, bulk") == [("jobs", 1), ("bulk", 1)]
    assert streams(STREAM_NAME="a,b", STREAM_NAMES="a,b") == [("a,b", 1)]
    assert streams(STREAMHERD_CONFIG='{"streams": [{"name": "a", "weight": 3}]}') == [("a", 3)]


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"STREAM_NAME": ""}, "--stream"),
        ({"STREAM_NAMES": "a,a"}, "each named once"),
        ({"CONSUMER_GROUP": " "}, "--group"),
        ({"CONSUMER_NAME": "streamherd:released"}, "CONSUMER_NAME"),
        ({"DEAD_LETTER_STREAM": "jobs"}, "DEAD_LETTER_STREAM"),
        ({"STREAMHERD_START_FROM": "yesterday"}, "Beginning, End"),
        ({"STREAMHERD_LEASE": "15"}, "STREAMHERD_LEASE: '15' is not a duration"),
        ({"STREAMHERD_LEASE": "10ms"}, "at least 1s"),
        ({"STREAMHERD_PROBE_PORT": "http"}, "STREAMHERD_PROBE_PORT"),
        ({"STREAMHERD_CONFIG": "{"}, "STREAMHERD_CONFIG"),
        ({"STREAMHERD_CONFIG": '{"retry": {"maxAttempts": 0}}'}, "retry: maxAttempts"),
    ],
)
def test_a_bad_variable_is_named(variables, complaint):
    with pytest.raises(Problem, match=complaint):
        Settings.from_environment(LEAST | variables)


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("no_such_module:app", "No module named no_such_module"),
        ("json:app", "nothing named app"),
        ("json:loads", "is a function, not"),
        ("../up:app", "is not MODULE:APP"),
    ],
)
def test_a_bad_target_is_named(target, complaint, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("streamherd.logs.configure_logging", lambda _: None)
    result = CliRunner().invoke(root, ["worker", target])
    assert result.exit_code == 2
    assert complaint in result.output


@pytest.mark.parametrize("platform", sorted({sys.platform, "darwin"}))
def test_a_seat_has_one_holder_and_its_heir_the_same_identity(platform, monkeypatch, tmp_path):
    settings = Settings.from_environment(LEAST | {"CONSUMER_GROUP": str(tmp_path)})
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with ExitStack() as resources:
        first = lock_name(settings, b"pod-0", resources)
        assert lock_name(settings, b"pod-0", resources) is None
        assert lock_name(settings, b"pod-0~2", resources) not in (None, first)
    with ExitStack() as resources:
        assert lock_name(settings, b"pod-0", resources) == first is not None
