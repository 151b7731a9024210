"""What went wrong with Redis, in words that are safe to publish.

A client's own messages quote commands, payloads, user names and whatever a server that is not Redis chose
to say. Only what is picked out here reaches status, Events and logs.
"""

import re
import socket
import ssl
from collections.abc import Iterator

from redis import exceptions

from streamherd.api.problem import Problem, Reason
from streamherd.api.text import printable

REDIS_ERRORS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)
"""All that a client raises. Cluster errors do not derive from RedisError; OSError includes timeouts."""
Refusal = exceptions.ResponseError
"""Redis answers, but will not do this one thing."""

_MAX_DETAIL = 200
_PIPELINE_PREFIX = re.compile(r"^Command # \d+ \(.*\) of pipeline caused error: ", re.DOTALL)
_DENIED_COMMAND = re.compile(r"run the '([a-z|_-]{1,40})' command")

# Errors raised inside a script lose their class on Redis 6.2, so replies are told apart by their text.
_BY_REPLY = (
    (
        ("WRONGTYPE",),
        Reason.WRONG_KEY_TYPE,
        "A key that should hold a stream, or Streamherd's own state, holds another type. "
        "Choose another name, or delete that key.",
    ),
    (
        ("'maxmemory'",),
        Reason.REDIS_OUT_OF_MEMORY,
        "Redis is at its maxmemory limit and refuses writes. Raise the limit, or trim streams.",
    ),
    (
        ("read only replica",),
        Reason.REDIS_READ_ONLY,
        "The server is a read-only replica. Unless a failover is under way, point the URL at the primary.",
    ),
    (
        ("NOGROUP", "no such key"),
        Reason.GROUP_MISSING,
        "The stream or its consumer group does not exist in Redis.",
    ),
    (
        ("MISCONF",),
        Reason.REDIS_CANNOT_PERSIST,
        "Redis cannot write to its disk and refuses writes. See its log.",
    ),
    (
        ("NOREPLICAS",),
        Reason.REDIS_LACKS_REPLICAS,
        "Redis refuses writes until enough replicas are connected (min-replicas-to-write).",
    ),
    (("BUSY Redis", "BUSY Valkey"), Reason.REDIS_BUSY, "Redis is blocked by a long-running script."),
    (
        ("DB index", "SELECT is not allowed"),
        Reason.INVALID_REDIS_SETTINGS,
        "Redis has no database of the number in the URL.",
    ),
    (
        ("cluster support disabled",),
        Reason.INVALID_REDIS_SETTINGS,
        "The server is not a Redis Cluster. Turn the cluster setting off.",
    ),
)

_BY_CLASS: tuple[tuple[type[BaseException] | tuple[type[BaseException], ...], Reason, str], ...] = (
    (
        (exceptions.AuthenticationError, exceptions.AuthorizationError),
        Reason.REDIS_AUTHENTICATION_FAILED,
        "Redis refused the login. Check the user name and the password, and whether Redis expects any.",
    ),
    (
        exceptions.AskError,
        Reason.INVALID_REDIS_SETTINGS,
        "The server is a Redis Cluster. Set redis.cluster (REDIS_CLUSTER for a worker run by hand).",
    ),
    (
        exceptions.ClusterCrossSlotError,
        Reason.KEYS_IN_SEVERAL_SLOTS,
        "In Redis Cluster, streams that are read together must share a hash tag, as {a}:x and {a}:y do.",
    ),
    (
        (exceptions.ClusterError, exceptions.SlotNotCoveredError, exceptions.TryAgainError),
        Reason.REDIS_UNREACHABLE,
        "The Redis Cluster is not serving the stream's slot: it is failing over, resharding or down.",
    ),
    (exceptions.BusyLoadingError, Reason.REDIS_UNREACHABLE, "Redis is loading its data."),
    (exceptions.MaxClientsReachedError, Reason.REDIS_UNREACHABLE, "Redis is at its maxclients limit."),
    (
        exceptions.InvalidResponse,
        Reason.REDIS_UNREACHABLE,
        "The server does not speak the Redis protocol. Check the host and the port.",
    ),
    (socket.gaierror, Reason.REDIS_UNREACHABLE, "The Redis host name does not resolve. Check its spelling."),
    (
        ConnectionRefusedError,
        Reason.REDIS_UNREACHABLE,
        "The connection was refused. Check that Redis is running, and the host and the port.",
    ),
    (
        (exceptions.TimeoutError, TimeoutError),
        Reason.REDIS_UNREACHABLE,
        "Redis did not answer in time. Check its load, any NetworkPolicy, and whether it expects TLS.",
    ),
)


def explain(error: BaseException) -> Problem:
    """A bounded reason and remedy, free of credentials, for any error of a client or its socket."""
    # The root cause comes first: clients wrap it in vaguer errors.
    for cause in reversed(list(_causes(error))):
        if problem := _recognise(cause):
            return problem
    if isinstance(error, exceptions.ResponseError):
        return Problem(
            Reason.REDIS_ERROR, f"Redis answered with an error: {printable(_reply(error), _MAX_DETAIL)}"
        )
    if isinstance(error, exceptions.RedisClusterException) and "same key slot" in str(error):
        return explain(exceptions.ClusterCrossSlotError())
    if isinstance(error, REDIS_ERRORS):
        return Problem(
            Reason.REDIS_UNREACHABLE,
            "The connection to Redis failed or was closed. Check that Redis is running and reachable, "
            "and whether it expects TLS (rediss://) or a client certificate.",
        )
    return Problem(Reason.REDIS_ERROR, f"Talking to Redis failed with {type(error).__name__}.")


def _recognise(error: BaseException) -> Problem | None:
    if isinstance(error, Problem):
        return error
    if isinstance(error, ssl.SSLCertVerificationError):
        return Problem(
            Reason.REDIS_TLS_FAILED,
            f"The server's certificate was not accepted: {printable(error.verify_message).rstrip('.')}. "
            "Check the CA and the server name.",
        )
    if isinstance(error, ssl.SSLError):
        return Problem(
            Reason.REDIS_TLS_FAILED,
            f"TLS failed ({error.reason}). Check that the port speaks TLS, and the client certificate.",
        )
    if isinstance(error, exceptions.ResponseError):
        reply = _reply(error)
        if isinstance(error, exceptions.NoPermissionError) or re.search("ACL failure|The user exec", reply):
            command = _DENIED_COMMAND.search(reply)
            denied = f"run {command[1].upper()}" if command else "use a command or key that is needed"
            return Problem(
                Reason.REDIS_PERMISSION_DENIED,
                f"The Redis user may not {denied}. ACL LOG has the details; docs/redis.md lists the rights.",
            )
        for marks, reason, message in _BY_REPLY:
            if any(mark in reply for mark in marks):
                return Problem(reason, message)
    return next(
        (Problem(reason, message) for kind, reason, message in _BY_CLASS if isinstance(error, kind)), None
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        # The Cluster client replaces any refusal of CLUSTER SLOTS with "Cluster mode is not enabled".
        hides_cause = isinstance(error, exceptions.RedisClusterException)
        error = error.__cause__ or (error.__context__ if hides_cause else None)


def _reply(error: exceptions.ResponseError) -> str:
    """The server's words, less the arguments that the client or the server quotes back."""
    return _PIPELINE_PREFIX.sub("", str(error)).partition(", with args beginning")[0]
