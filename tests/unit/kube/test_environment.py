import pytest

from streamherd.api.resource import StreamConsumerGroup
from streamherd.kube.environment import dead_letter_stream

EARLIER = "streamherd:{a}:{a}:x:g:dead-letters"


@pytest.mark.parametrize(
    ("stream", "cluster", "shown", "expected"),
    [
        ("{b}:y", False, EARLIER, EARLIER),
        ("{a}:y", True, EARLIER, EARLIER),
        ("{b}:y", True, EARLIER, "streamherd:{b}:{b}:y:g:dead-letters"),
        ("y", False, "streamherd:{x}:other-group:dead-letters", "streamherd:{y}:g:dead-letters"),
    ],
)
def test_the_groups_earlier_default_stays_unless_it_lies_in_another_slot(stream, cluster, shown, expected):
    spec = {
        "redis": {"url": "redis://redis", "cluster": cluster},
        "streams": [{"name": stream}],
        "group": "g",
        "template": {"spec": {}},
    }
    body = {"metadata": {"name": "jobs"}, "spec": spec, "status": {"deadLetterStream": shown}}
    assert dead_letter_stream(StreamConsumerGroup.model_validate(body).spec) == expected
