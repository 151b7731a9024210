"""The manual explains every reason that status can show, as the kind that it is."""

import re

import pytest

from dev.shell import ROOT
from streamherd.api.problem import Reason, ReasonKind

STATUS = (ROOT / "docs/status.md").read_text()


def of_kind(kind):
    return {str(reason) for reason in Reason if reason.kind is kind}


@pytest.mark.parametrize("kind", [ReasonKind.RECONCILING, ReasonKind.STALLED])
def test_the_table_of_reasons_has_each_under_its_kind(kind):
    cells = re.findall(rf"^\| (.*?) \| {kind.name.capitalize()} \|", STATUS, re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(cells))) == of_kind(kind)


@pytest.mark.parametrize(
    ("kind", "page"),
    [
        (ReasonKind.READY, "status"),
        (ReasonKind.WARNING, "status"),
        (ReasonKind.EVENT, "status"),
        (ReasonKind.SIZE, "scaling"),
    ],
)
def test_every_other_reason_is_named(kind, page):
    assert of_kind(kind) - set(re.findall(r"`(\w+)`", (ROOT / f"docs/{page}.md").read_text())) == set()


def test_a_reason_from_a_later_operator_is_a_plain_failure():
    assert (Reason.of("Forbidden"), Reason.of("Novelty")) == (Reason.FORBIDDEN, Reason.FAILED)
