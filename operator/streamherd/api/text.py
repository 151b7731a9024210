"""Values as people read them, with bytes from Redis made safe to show."""


def printable(value: bytes | str, limit: int = 120) -> str:
    """Bounded text in which control characters and invalid bytes stand as escapes."""
    text = value[: limit * 4 + 1].decode(errors="backslashreplace") if isinstance(value, bytes) else value
    if len(text) <= limit and text.isprintable():
        return text
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"


def as_bytes(value: str | bytes) -> bytes:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def counted(number: int, one: str, many: str | None = None) -> str:
    """`1 entry`, `10,847 entries`."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def entries(number: int) -> str:
    return counted(number, "entry", "entries")


def two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def lasting(seconds: float) -> str:
    """`0.4s`, `12s`, `5m`, `2h10m`, `7d3h`."""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    for size, unit, part_size, part_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        whole, rest = divmod(int(seconds), size)
        if whole:
            return f"{whole}{unit}" + (f"{rest // part_size}{part_unit}" if rest >= part_size else "")
    return f"{int(seconds)}s"
