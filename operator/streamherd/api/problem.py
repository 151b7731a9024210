"""Every reason that status, Events and commands give, and the error that carries one."""

from enum import Enum, StrEnum
from typing import Self


class ReasonKind(Enum):
    READY = "Ready is true"
    RECONCILING = "Ready is false, and that should pass by itself"
    STALLED = "Ready is false until someone acts"
    WARNING = "a condition that leaves Ready alone"
    EVENT = "something was done"
    SIZE = "why a group has its size"
    COMMAND = "why a command failed, which decides its exit code"


class Reason(StrEnum):
    """The kind is a reason's first use. `Paused`, for one, also explains a size."""

    kind: ReasonKind

    def __new__(cls, code: str, kind: ReasonKind) -> Self:
        reason = str.__new__(cls, code)
        reason._value_, reason.kind = code, kind
        return reason

    @classmethod
    def of(cls, code: str) -> "Reason":
        """An operator of another version may give one that we do not know."""
        return next((reason for reason in cls if reason == code), cls.FAILED)

    RUNNING = "Running", ReasonKind.READY
    IDLE = "Idle", ReasonKind.READY
    PAUSED = "Paused", ReasonKind.READY

    WORKERS_STARTING = "WorkersStarting", ReasonKind.RECONCILING
    ROLLING_OUT = "RollingOut", ReasonKind.RECONCILING
    WORKERS_CRASHING = "WorkersCrashing", ReasonKind.RECONCILING
    WORKERS_UNSCHEDULABLE = "WorkersUnschedulable", ReasonKind.RECONCILING
    IMAGE_PULL_FAILING = "ImagePullFailing", ReasonKind.RECONCILING
    INTERNAL_ERROR = "InternalError", ReasonKind.RECONCILING
    REDIS_UNREACHABLE = "RedisUnreachable", ReasonKind.RECONCILING
    REDIS_BUSY = "RedisBusy", ReasonKind.RECONCILING
    REDIS_READ_ONLY = "RedisReadOnly", ReasonKind.RECONCILING
    KUBERNETES_UNREACHABLE = "KubernetesUnreachable", ReasonKind.RECONCILING
    GROUP_MISSING = "GroupMissing", ReasonKind.RECONCILING
    OWNER_CHANGING = "OwnerChanging", ReasonKind.RECONCILING
    FORERUNNER_TERMINATING = "ForerunnerTerminating", ReasonKind.RECONCILING

    START_FROM_REQUIRED = "StartFromRequired", ReasonKind.STALLED
    GROUP_OWNED_ELSEWHERE = "GroupOwnedElsewhere", ReasonKind.STALLED
    WRONG_KEY_TYPE = "WrongKeyType", ReasonKind.STALLED
    KEYS_IN_SEVERAL_SLOTS = "KeysInSeveralSlots", ReasonKind.STALLED
    SECRET_MISSING = "SecretMissing", ReasonKind.STALLED
    SECRET_INVALID = "SecretInvalid", ReasonKind.STALLED
    SECRET_UNREADABLE = "SecretUnreadable", ReasonKind.STALLED
    INVALID_REDIS_SETTINGS = "InvalidRedisSettings", ReasonKind.STALLED
    REDIS_ADDRESS_REFUSED = "RedisAddressRefused", ReasonKind.STALLED
    SENTINEL_MASTER_UNKNOWN = "SentinelMasterUnknown", ReasonKind.STALLED
    REDIS_TLS_FAILED = "RedisTLSFailed", ReasonKind.STALLED
    REDIS_AUTHENTICATION_FAILED = "RedisAuthenticationFailed", ReasonKind.STALLED
    REDIS_PERMISSION_DENIED = "RedisPermissionDenied", ReasonKind.STALLED
    REDIS_OUT_OF_MEMORY = "RedisOutOfMemory", ReasonKind.STALLED
    REDIS_CANNOT_PERSIST = "RedisCannotPersist", ReasonKind.STALLED
    REDIS_LACKS_REPLICAS = "RedisLacksReplicas", ReasonKind.STALLED
    REDIS_ERROR = "RedisError", ReasonKind.STALLED
    TEMPLATE_INVALID = "TemplateInvalid", ReasonKind.STALLED
    TEMPLATE_REJECTED = "TemplateRejected", ReasonKind.STALLED
    PODS_REJECTED = "PodsRejected", ReasonKind.STALLED
    NAME_TAKEN = "NameTaken", ReasonKind.STALLED
    SUSPENDED = "Suspended", ReasonKind.STALLED
    INVALID_ANNOTATION = "InvalidAnnotation", ReasonKind.STALLED
    KUBERNETES_REFUSED = "KubernetesRefused", ReasonKind.STALLED

    NOBODY_CLAIMS = "NobodyClaims", ReasonKind.WARNING
    SHARED_STREAM = "SharedStream", ReasonKind.WARNING
    PRODUCER_PICKS_IDS = "ProducerPicksIds", ReasonKind.WARNING
    CONSUMER_NAME_IGNORED = "ConsumerNameIgnored", ReasonKind.WARNING
    NODE_LOST = "NodeLost", ReasonKind.WARNING
    EVICTION_ENABLED = "EvictionEnabled", ReasonKind.WARNING
    APPEND_ONLY_FILE_OFF = "AppendOnlyFileOff", ReasonKind.WARNING
    APPEND_ONLY_FILE_FAILING = "AppendOnlyFileFailing", ReasonKind.WARNING
    REDIS_LOST_DATA = "RedisLostData", ReasonKind.WARNING
    WHITE_SPACE_IN_SECRET = "WhiteSpaceInSecret", ReasonKind.WARNING
    OUTAGE = "Outage", ReasonKind.WARNING
    WORKER_BROKEN = "WorkerBroken", ReasonKind.WARNING
    MANY_FAILURES = "ManyFailures", ReasonKind.WARNING
    WORKERS_STUCK = "WorkersStuck", ReasonKind.WARNING
    UNACKNOWLEDGED = "Unacknowledged", ReasonKind.WARNING
    THROTTLED = "Throttled", ReasonKind.WARNING
    STREAM_REMOVED = "StreamRemoved", ReasonKind.WARNING
    REDIS_CHANGED = "RedisChanged", ReasonKind.WARNING
    REPLICAS_IGNORED = "ReplicasIgnored", ReasonKind.WARNING
    PATTERN_NOT_EXPANDED = "PatternNotExpanded", ReasonKind.WARNING

    GROUP_CREATED = "GroupCreated", ReasonKind.EVENT
    SCALED_UP = "ScaledUp", ReasonKind.EVENT
    SCALED_DOWN = "ScaledDown", ReasonKind.EVENT
    DRIFT_REPAIRED = "DriftRepaired", ReasonKind.EVENT
    RELEASED = "Released", ReasonKind.EVENT
    REQUEUED = "Requeued", ReasonKind.EVENT
    GHOSTS_DELETED = "GhostsDeleted", ReasonKind.EVENT
    DEAD_LETTERED = "DeadLettered", ReasonKind.EVENT
    ENTRIES_DESTROYED = "EntriesDestroyed", ReasonKind.EVENT
    WORKER_REPLACED = "WorkerReplaced", ReasonKind.EVENT
    MENDED = "Mended", ReasonKind.EVENT

    FIXED = "Fixed", ReasonKind.SIZE
    UNCHANGED = "Unchanged", ReasonKind.SIZE
    ARRIVAL_RATE = "ArrivalRate", ReasonKind.SIZE
    BACKLOG = "Backlog", ReasonKind.SIZE
    ESTIMATED = "Estimated", ReasonKind.SIZE
    LONG_JOBS = "LongJobs", ReasonKind.SIZE
    SCALE_DOWN_DELAYED = "ScaleDownDelayed", ReasonKind.SIZE
    DRAINING = "Draining", ReasonKind.SIZE
    AT_MAXIMUM = "AtMaximum", ReasonKind.SIZE
    AT_MINIMUM = "AtMinimum", ReasonKind.SIZE
    PODS_UNSCHEDULABLE = "PodsUnschedulable", ReasonKind.SIZE
    PODS_CRASHING = "PodsCrashing", ReasonKind.SIZE
    PODS_NOT_STARTING = "PodsNotStarting", ReasonKind.SIZE
    WORKERS_NOT_READING = "WorkersNotReading", ReasonKind.SIZE
    WORK_FAILING = "WorkFailing", ReasonKind.SIZE
    BOTTLENECK = "Bottleneck", ReasonKind.SIZE
    HELD_ENTRIES = "HeldEntries", ReasonKind.SIZE

    NOT_FOUND = "NotFound", ReasonKind.COMMAND
    FORBIDDEN = "Forbidden", ReasonKind.COMMAND
    API_SERVER_UNREACHABLE = "ApiServerUnreachable", ReasonKind.COMMAND
    OPERATOR_UNREACHABLE = "OperatorUnreachable", ReasonKind.COMMAND
    FAILED = "Failed", ReasonKind.COMMAND


class Problem(Exception):
    """Something that a user can mend. `message` names the cause and the remedy, and no credentials."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason, self.message = reason, message

    def __str__(self) -> str:
        return self.message
