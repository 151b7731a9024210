"""What a user asks for. The docstrings are what `kubectl explain` prints."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from streamherd.api.duration import Duration, PositiveDuration, Timeout
from streamherd.api.model import Model, keyed_by, rules

MAX_STREAMS = 32
MAX_REPLICAS = 10_000
DEFAULT_GRACE_PERIOD = 30
START_PATTERN = "Beginning|End|[$]|[0-9]{1,19}(-[0-9]{1,19})?"

_NO_STRAY_SPACE = (
    "self == self.trim() && !self.matches('[[:cntrl:]]')",
    "must not begin or end with white space, nor hold control characters",
)
RedisName = Annotated[str, Field(min_length=1, max_length=256, json_schema_extra=rules(_NO_STRAY_SPACE))]
Copies = Literal["Never", "Unshared", "Always"]
"""Where the user allows an entry to be added to its stream again. lua/lib/copy_rule.lua decides."""
Address = Annotated[str, Field(min_length=1, max_length=300)]


class SecretKey(Model):
    """One key of a Secret in the resource's namespace."""

    name: str = Field(max_length=253, pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$")
    """The Secret's name."""
    key: str = Field(max_length=253, pattern=r"^[-._a-zA-Z0-9]+$")
    """The key within the Secret."""


class TlsSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.certFrom) == has(self.keyFrom)", "certFrom and keyFrom go together")
        )
    )

    ca_from: SecretKey | None = None
    """A private certificate authority, in PEM. Without it the system's are trusted."""
    cert_from: SecretKey | None = None
    """A client certificate, in PEM."""
    key_from: SecretKey | None = None
    """The client certificate's key, in PEM."""
    server_name: str | None = Field(None, max_length=253)
    """The name that the server's certificate must bear, if not the URL's host."""


class Sentinel(Model):
    master_name: RedisName
    """The name under which the sentinels know the primary."""
    addresses: list[Address] | None = Field(None, min_length=1, max_length=16)
    """The sentinels, each as host:port. Without it the URL's host and port name one."""
    username_from: SecretKey | None = None
    """The user name for the sentinels themselves."""
    password_from: SecretKey | None = None
    """The password for the sentinels themselves."""


class RedisSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.url) != has(self.urlFrom)", "set exactly one of url and urlFrom"),
            (
                "!has(self.tls) || !has(self.url) || self.url.startsWith('rediss')",
                "tls needs a rediss:// url",
            ),
            ("!(self.cluster && has(self.sentinel))", "cluster and sentinel exclude each other"),
        )
    )

    url: str | None = Field(
        None,
        max_length=512,
        json_schema_extra=rules(
            ("self.matches('^rediss?://[^/]')", "must begin with redis:// or rediss:// and a host"),
            ("!self.contains('@')", "must hold no user name or password: use passwordFrom, or urlFrom"),
            ("!self.contains('?')", "must hold no options or password after a question mark"),
        ),
    )
    """redis://HOST:PORT/DATABASE, or rediss:// for TLS. A short host name is looked up in the resource's
    namespace."""
    url_from: SecretKey | None = None
    """A Secret that holds the URL, which may then carry a user name and password."""
    username_from: SecretKey | None = None
    """The ACL user name."""
    password_from: SecretKey | None = None
    """The password."""
    tls: TlsSpec | None = None
    """Certificates for a rediss:// URL."""
    sentinel: Sentinel | None = None
    """Find the primary through Redis Sentinel."""
    cluster: bool = False
    """The URL names a node of a Redis Cluster. All streams must then share a hash slot."""


class Retention(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("has(self.trimAboveLength) || has(self.trimAfter)", "set trimAboveLength, trimAfter or both")
        )
    )

    trim_above_length: int | None = Field(None, ge=0)
    """Trim the oldest entries while the stream is longer than this."""
    trim_after: Duration | None = None
    """Trim entries that are older than this."""


class Stream(Model):
    name: RedisName
    """The stream's key."""
    weight: int = Field(1, ge=1, le=1000)
    """This stream's share of a library worker's attention while several have a backlog."""
    retention: Retention | None = None
    """Trim entries that every group is done with. Without it nothing is trimmed."""


class TemplateMetadata(Model):
    labels: dict[str, str] | None = None
    """Labels for the pods."""
    annotations: dict[str, str] | None = None
    """Annotations for the pods."""
    creation_timestamp: str | None = None
    """Ignored. Templates copied from kubectl's output have it."""


class PodTemplate(Model):
    metadata: TemplateMetadata | None = None
    """The pods' labels and annotations."""
    spec: dict[str, Any]
    """An ordinary pod spec. What the API server rejects in it shows in the Stalled condition."""

    @property
    def grace_period_seconds(self) -> int:
        written = self.spec.get("terminationGracePeriodSeconds")
        # Anything but a number is for the API server to reject, in its own words.
        return written if isinstance(written, int) else DEFAULT_GRACE_PERIOD


class Autoscaling(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            ("self.minReplicas <= self.maxReplicas", "minReplicas must not be above maxReplicas")
        )
    )

    min_replicas: int = Field(1, ge=0, le=MAX_REPLICAS)
    """The fewest workers. With 0, an idle group has none and one entry wakes it."""
    max_replicas: int = Field(20, ge=1, le=MAX_REPLICAS)
    """The most workers."""
    target_drain_time: PositiveDuration = PositiveDuration("10s")
    """How soon a backlog should be gone."""
    backlog_per_replica: int = Field(100, ge=1)
    """How many waiting entries call for one worker, until a worker's throughput has been measured."""
    scale_down_delay: Duration = Duration("60s")
    """How long fewer workers must have been enough before any is removed."""


class Recovery(Model):
    redelivery: Literal["Auto", "Claim", "Requeue"] = "Auto"
    """How a released entry reaches a worker. Claim waits for a worker to claim it. Requeue adds it to the
    stream again, for workers that read only new entries. Auto requeues once nobody has claimed for
    requeueAfter."""
    requeue_after: Duration = Duration("45s")
    """With Auto, how long released entries may go unclaimed while a worker is ready."""
    requeue_shared_stream: bool = False
    """Requeue even where other groups read the stream, and so see the entry twice."""
    ack_timeout: Timeout = Timeout("30m")
    """How long a living worker may hold an entry without a lease, or Never."""
    unknown_consumer_timeout: Timeout = Timeout("5m")
    """How long a consumer that is no pod must be silent before it is cleared away, or Never."""
    max_entry_age: PositiveDuration | None = None
    """Dead-letter entries older than this instead of redelivering them."""
    stamp_copies: bool = False
    """Add the streamherd-* fields to copies. Where other groups read the stream, they are always added."""
    replace_workers: bool = True
    """Replace pods that are frozen, that fail while their peers succeed, or that Kubernetes makes wait after
    an entry crashed them or after they exited with 0."""

    @property
    def copies(self) -> Copies:
        if self.redelivery == "Claim":
            return "Never"
        return "Always" if self.requeue_shared_stream else "Unshared"


class Backoff(Model):
    initial: Duration = Duration("5s")
    """The first wait."""
    factor: float = Field(4, ge=1, le=100)
    """What each wait is multiplied by."""
    max: Duration = Duration("5m")
    """The longest wait."""


class Retry(Model):
    managed_by: Literal["Streamherd", "Worker"] = "Streamherd"
    """With Worker, the workers have their own limit and dead letters, and entries are only released."""
    max_attempts: int = Field(5, ge=1, le=1_000_000)
    """How many failed deliveries make an entry a dead letter."""
    backoff: Backoff = Field(default_factory=Backoff)
    """The waits between attempts, each varied by 20%."""
    max_outage: Duration = Duration("24h")
    """For how long failures that are not an entry's fault cost it no attempt. With 0s every failure does."""

    @property
    def limit(self) -> int | None:
        """The attempts after which we give an entry up, if that is ours to do."""
        return self.max_attempts if self.managed_by == "Streamherd" else None


class DeadLetter(Model):
    stream: RedisName | None = None
    """The dead-letter stream's key. The default is derived from the first stream and the group, stays when
    the streams change, and is shown in status.deadLetterStream."""
    retention: Retention | None = None
    """Trim dead letters. Without it they are kept."""


class DisruptionBudget(Model):
    max_unavailable: int = Field(1, ge=0, le=MAX_REPLICAS)
    """How many workers a node drain may take away at once."""


class Spec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "!has(self.deadLetter) || !has(self.deadLetter.stream)"
                " || self.streams.all(s, s.name != self.deadLetter.stream)",
                "deadLetter.stream must not be one of streams",
            ),
            (
                "size(self.streams) == 1 || self.streams.all(s, !s.name.contains(','))",
                "with several streams no name may hold a comma, which separates them in STREAM_NAMES",
            ),
            (
                "self.retry.managedBy != 'Worker' || !has(self.recovery.maxEntryAge)",
                "recovery.maxEntryAge writes dead letters, which retry.managedBy: Worker rules out",
            ),
        )
    )

    redis: RedisSpec
    """Where Redis is, and how to sign in."""
    streams: list[Stream] = Field(min_length=1, max_length=MAX_STREAMS, json_schema_extra=keyed_by("name"))
    """The streams to consume."""
    group: str = Field(
        min_length=1,
        max_length=256,
        json_schema_extra=rules(_NO_STRAY_SPACE, ("self == oldSelf", "is immutable: make a new resource")),
    )
    """The consumer group's name. It cannot be changed."""
    template: PodTemplate
    """The workers' pod template."""
    worker_container: str | None = Field(None, max_length=63)
    """The container that reads the streams. The default is the template's first."""
    start_from: str | None = Field(
        None,
        max_length=41,
        json_schema_extra=rules(
            (
                f"self.matches('^({START_PATTERN})$')",
                "must be Beginning, End or an entry id such as 1700000000000-0",
            )
        ),
    )
    """Where a missing group starts: Beginning, End, or after an entry id. It is needed only where the stream
    already has entries."""
    replicas: int = Field(1, ge=0, le=MAX_REPLICAS)
    """How many workers to run, unless autoscaling is set. kubectl scale, an HPA or KEDA may set it."""
    autoscaling: Autoscaling | None = None
    """Size the group by its work. It overrides replicas."""
    recovery: Recovery = Field(default_factory=Recovery)
    """When entries are taken back, and how they reach another worker."""
    retry: Retry = Field(default_factory=Retry)
    """How often, and how soon, a failed entry is tried again."""
    dead_letter: DeadLetter | None = None
    """Where entries go that cannot be processed."""
    disruption_budget: DisruptionBudget | None = None
    """Keep a PodDisruptionBudget for the workers."""
    paused: bool = False
    """Run no workers. The annotation streamherd.dev/paused overrides it."""
    suspend: bool = False
    """Change nothing, and say in status what would be done. The annotation streamherd.dev/suspend overrides
    it."""
    deletion_policy: Literal["Retain", "DeleteGroup"] = "Retain"
    """With DeleteGroup, deleting the resource destroys the consumer group, with its pending entries list,
    once the workers are gone. Streams and dead letters always stay."""
