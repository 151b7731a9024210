"""Bytes from Redis, made safe to show."""


def printable(value: bytes | str, limit: int = 120) -> str:
    """Bounded text in which control characters and invalid bytes stand as escapes."""
    text = value[: limit * 4 + 1].decode(errors="backslashreplace") if isinstance(value, bytes) else value
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"


def counted(number: int, one: str, many: str | None = None) -> str:
    """`1 entry`, `10,847 entries`."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def entries(number: int) -> str:
    return counted(number, "entry", "entries")


def lasting(seconds: float) -> str:
    """`0.4s`, `12s`, `3m05s`, `2h10m`, `7d3h`."""
    whole = int(seconds)
    if whole < 60:
        return f"{seconds:.1f}s" if whole < 10 else f"{whole}s"
    if whole < 3600:
        return f"{whole // 60}m{whole % 60:02}s"
    if whole < 86400:
        return f"{whole // 3600}h{whole // 60 % 60:02}m"
    return f"{whole // 86400}d{whole // 3600 % 24}h"
