from hypothesis import given, settings
from hypothesis import strategies as st

from streamherd.policy.retention import Cut, RetentionRule, cuts

limits = st.none() | st.integers(0, 6)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.builds(RetentionRule, limits, limits), min_size=1, max_size=4))
def test_an_entry_is_cut_exactly_when_every_rule_lets_it_go(rules):
    for newer in range(8):
        for age in (0.5 + n for n in range(8)):
            let_go = all(
                (length is not None and newer >= length) or (after is not None and age > after)
                for length, after in rules
            )
            assert let_go == any(newer >= keep and age > (older or 0) for keep, older in cuts(rules))


def test_a_length_and_an_age_from_different_resources_must_both_be_met():
    assert cuts([RetentionRule(above_length=1000), RetentionRule(after_seconds=60)]) == [
        Cut(keep=1000, older_than=60)
    ]


def test_without_rules_nothing_is_cut():
    assert cuts([]) == []
