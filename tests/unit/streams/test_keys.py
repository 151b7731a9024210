from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from redis.crc import key_slot

from streamherd.streams.keys import GroupKeys, default_dead_letter_stream

names = st.text("a:{}%", min_size=1, max_size=5).map(str.encode)


def keys_of(stream, group):
    return GroupKeys(stream, group, default_dead_letter_stream(stream, group)).for_scripts()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(names, names)
def test_every_key_lies_in_the_streams_slot(stream, group):
    assert {key_slot(key) for key in keys_of(stream, group)} == {key_slot(stream)}


def test_no_two_groups_share_a_key():
    pairs = [
        (b"a:b", b"c"),
        (b"a", b"b:c"),
        (b"{a}", b"b:c"),
        (b"{a}:b", b"c"),
        (b"a", b"b%3Ac"),
        (b"a", b"{a}"),
    ]
    # The third key, the delayed set, belongs to the stream.
    keys = [key for pair in pairs for key in (keys_of(*pair)[1], *keys_of(*pair)[3:])]
    assert len(set(keys)) == len(keys)


def test_version_1_of_the_layout_stays_as_released():
    assert keys_of(b"orders", b"mail")[:5] == (
        b"orders",
        b"streamherd:{orders}:mail:dead-letters",
        b"streamherd:v1:{orders}:%delayed",
        b"streamherd:v1:{orders}:mail:state",
        b"streamherd:v1:{orders}:mail:notes",
    )


def test_the_source_root_does_not_hide_the_standard_operator_module():
    root = Path(__file__).parents[3] / "operator"
    assert [path.name for path in root.iterdir()] == ["streamherd"]
