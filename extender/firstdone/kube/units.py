"""Times, counts and names as people read them."""

from collections.abc import Sequence

# A sentence names this many nodes, and counts the rest.
NAMED = 3

# Past this many of a unit, the next unit reads better.
_MOST_OF_A_UNIT = 100
_UNITS = (("s", 1.0), ("min", 60.0), ("h", 3600.0), ("days", 86_400.0))


def time_unit(seconds: float) -> tuple[str, float]:
    """A unit that suits this time, and its length in seconds."""
    return next((unit for unit in _UNITS if seconds < _MOST_OF_A_UNIT * unit[1]), _UNITS[-1])


def rounded(number: float) -> str:
    return f"{number:.0f}" if number >= 10 else f"{number:.1f}".removesuffix(".0")


def duration(seconds: float) -> str:
    unit, length = time_unit(seconds)
    return f"{rounded(seconds / length)} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = NAMED) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def printable(text: str) -> str:
    """Names come from users, and must not be able to drive the terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else "?" for each in text)
