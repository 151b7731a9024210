import pytest

from streamherd.api.problem import Problem
from streamherd.streams.client.endpoint import Address, Endpoint, Tls


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://redis", Endpoint(host="redis")),
        (" REDIS://Redis.Shop:6380/2/\n", Endpoint(host="redis.shop", port=6380, db=2)),
        ("rediss://[fd00::1]", Endpoint(host="fd00::1", tls=Tls())),
        ("redis://:p%2Fw%20@redis", Endpoint(host="redis", password="p/w ")),
        ("redis://app:p@ss:word@redis", Endpoint(host="redis", username="app", password="p@ss:word")),
    ],
)
def test_urls_are_read_as_people_write_them(url, expected):
    assert Endpoint.from_url(url) == expected


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("redis:6379", "must start with redis://"),
        ("unix:///run/hunter2.sock", "must start with redis://"),
        ("redis://", "HOST or HOST:PORT"),
        ("redis://two words", "HOST or HOST:PORT"),
        ("redis://redis:0", "HOST or HOST:PORT"),
        ("redis://redis:99999", "malformed host or port"),
        ("redis://app:hunter2", "malformed host or port"),
        ("redis://[hunter2", "malformed"),
        ("redis://app:hunter2/x@redis", "Percent-encode"),
        ("redis://app:hunter2#x@redis", "Percent-encode"),
        ("redis://redis/hunter2", "database number"),
        ("redis://redis?password=hunter2", "no options"),
        ("rediss://redis?ssl_ca_certs=/etc/hunter2", "no options"),
    ],
)
def test_a_bad_url_is_refused_by_cause_and_never_quoted(url, cause):
    with pytest.raises(Problem, match=cause) as refusal:
        Endpoint.from_url(url)
    assert "hunter2" not in refusal.value.message
    assert refusal.value.__cause__ is None


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"REDIS_TLS_SERVER_NAME": "redis"}, "Use rediss://"),
        ({"REDIS_URL": "redis://redis/1", "REDIS_CLUSTER": "true"}, "only database 0"),
        ({"REDIS_CLUSTER": "perhaps"}, "REDIS_CLUSTER"),
        ({"REDIS_CLUSTER": "true", "REDIS_SENTINEL_MASTER": "main"}, "Choose one"),
        ({"REDIS_SENTINELS": "a,b"}, "REDIS_SENTINEL_MASTER"),
        ({"REDIS_URL": "rediss://redis", "REDIS_CA_FILE": "no-such-file"}, "REDIS_CA_FILE"),
        ({"REDIS_URL": "rediss://redis", "REDIS_CERT_FILE": __file__}, "given together"),
    ],
)
def test_settings_that_cannot_work_are_refused(environment, cause):
    with pytest.raises(Problem, match=cause):
        Endpoint.from_environment(environment)


def test_variables_lose_their_stray_white_space_and_win_over_the_url():
    environment = {"REDIS_URL": "redis://app:old@redis\n", "REDIS_PASSWORD": "new\r\n", "REDIS_USERNAME": ""}
    assert Endpoint.from_environment(environment) == Endpoint(host="redis", username="app", password="new")


def test_sentinels_are_listed_or_else_named_by_the_url():
    environment = {"REDIS_URL": "redis://watch", "REDIS_SENTINEL_MASTER": "main"}
    assert Endpoint.from_environment(environment).sentinels.addresses == (Address("watch", 26379),)
    listed = Endpoint.from_environment(environment | {"REDIS_SENTINELS": "a:1, b,"})
    assert listed.sentinels.addresses == (Address("a", 1), Address("b", 26379))


def test_an_endpoint_prints_without_credentials():
    endpoint = Endpoint.from_environment(
        {
            "REDIS_URL": "redis://hunter2:hunter2@redis",
            "REDIS_SENTINEL_MASTER": "main",
            "REDIS_SENTINEL_PASSWORD": "hunter2",
        }
    )
    assert "hunter2" not in f"{endpoint} {endpoint!r} {Tls(key='hunter2')!r}"
