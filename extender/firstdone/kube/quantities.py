"""Sizes, counts, speeds and durations, as people type them.

Each parser raises `BadValueError` with the fix; its caller adds the key and the value.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import TypeVar

import durationpy

T = TypeVar("T")

# Far longer than any real quantity. Refusing the rest keeps parsing instant.
LONGEST_QUANTITY = 64
# Past the largest Kubernetes suffix, and far below where an estimate could overflow.
LARGEST = 1e20
# Under this, a number with no unit is more likely gigabytes or parameters than bytes.
SMALLEST_BARE_SIZE = 10**6
# A slower token rate is a typing slip, and would make the estimates overflow.
SLOWEST_RATE = 1e-6

_NUMBER = re.compile(
    r"""(?P<sign>[+-]?)
        (?P<digits>
            (?:[1-9][0-9]{0,2}(?P<gap>[,_\s])[0-9]{3}(?:(?P=gap)[0-9]{3})* | [0-9]+) (?:\.[0-9]*)?
            | \.[0-9]+
        )
        (?P<exponent>e[+-]?[0-9]{1,4})?
        \s* (?P<unit>[a-z]*)""",
    re.VERBOSE,
)
_SIZE_UNITS = {
    prefix + binary + byte: base**power
    for power, prefix in enumerate("kmgtpe", start=1)
    for binary, base in (("", 1000), ("i", 1024))
    for byte in ("", "b")
}
_COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6}
# In `1 h 30 m`, but not in `1 30s` or `1m s`.
_SPACE_BY_A_UNIT = re.compile(r"(?<=[0-9.])\s+(?=[a-zµμ])|(?<=[a-z])\s+(?=[0-9.])")
_DOT_GROUPED = re.compile(r"\+?[1-9][0-9]{0,2}(\.[0-9]{3})+")


class BadValueError(ValueError):
    """A value that is ambiguous or impossible. The message says how to fix it."""


def quoted(text: str) -> str:
    """A user's text, made safe and short enough for one line of a message."""
    return repr(text if len(text) <= LONGEST_QUANTITY else text[:LONGEST_QUANTITY] + "…")


def parse_named(name: str, text: str, parse: Callable[[str], T]) -> T:
    """Parse `text`, naming the key and the value if it is refused."""
    try:
        return parse(text)
    except BadValueError as error:
        raise BadValueError(f"{name} is {quoted(text)}: {error}") from None


def _cleaned(text: str, example: str) -> str:
    text = text.strip().lower()
    if len(text) > LONGEST_QUANTITY:
        raise BadValueError(f"that is over {LONGEST_QUANTITY} characters long; write {example}")
    if text.startswith("-"):
        raise BadValueError(f"it cannot be negative; write {example}")
    return text


def _number_and_unit(text: str, example: str) -> tuple[Decimal, str]:
    text = _cleaned(text, example)
    match = _NUMBER.fullmatch(text)
    if match:
        return Decimal(re.sub(r"[,_\s]", "", match["digits"]) + (match["exponent"] or "")), match["unit"]
    if re.search(r"[0-9],[0-9]", text):
        raise BadValueError(f"commas group digits in threes, and decimals take a point; write {example}")
    raise BadValueError(f"write {example}")


def _bounded(value: Decimal, example: str) -> float:
    if value > LARGEST:
        raise BadValueError(f"that is impossibly large; write {example}")
    return float(value)


def _bytes(text: str, example: str) -> float:
    number, unit = _number_and_unit(text, example)
    if unit in ("", "b"):
        if number < SMALLEST_BARE_SIZE:
            raise BadValueError(f"it needs a unit; write {example}")
    elif unit in _SIZE_UNITS:
        number *= _SIZE_UNITS[unit]
    else:
        raise BadValueError(f"{unit!r} is not a unit of bytes; write {example}")
    if number < 1:
        raise BadValueError(f"it must be more than zero; write {example}")
    return _bounded(number, example)


def parse_size(text: str) -> float:
    """Bytes."""
    if re.fullmatch(r"([0-9]{1,3}x)?[0-9]{1,4}(\.[0-9]{1,3})?\s?b", text.strip().lower()):
        raise BadValueError(
            "that reads as a parameter count; write the bytes of the weights, "
            "such as 14GB for 7 billion parameters at 16 bits"
        )
    return _bytes(text, "a size such as 20Gi or 4.9GB")


def parse_speed(text: str) -> float:
    """Bytes a second."""
    example = "bytes a second, such as 1.88GB/s"
    size, slash, per = text.rpartition("/")
    if not slash or per.strip().lower() != "s":
        raise BadValueError(f"a speed ends in /s; write {example}")
    if re.search(r"[KMGTPE]i?b\s*$", size):
        raise BadValueError(f"a small b may mean bits; write {example}, with a capital B (1 Gb/s is 125MB/s)")
    return _bytes(size, example)


def _scaled_count(text: str, example: str) -> Decimal:
    number, unit = _number_and_unit(text, example)
    if unit not in _COUNT_UNITS:
        raise BadValueError(f"the only suffixes are k and M; write {example}")
    return number * _COUNT_UNITS[unit]


def parse_count(text: str) -> int:
    example = "a whole number such as 5000, 5k or 1.2M"
    digits = _cleaned(text, example)
    if _DOT_GROUPED.fullmatch(digits):
        raise BadValueError(
            f"the point could be a decimal or group thousands; for thousands write {digits.replace('.', '')}"
        )
    number = _scaled_count(text, example)
    _bounded(number, example)
    if number != number.to_integral_value():
        raise BadValueError(f"it has a fraction; write {example}")
    return int(number)


def parse_rate(text: str) -> float:
    """Tokens a second."""
    example = "tokens a second, such as 129 or 88.9"
    number = re.sub(r"(t|tok|tokens)?/s$", "", _cleaned(text, example))
    rate = _bounded(_scaled_count(number, example), example)
    if rate < SLOWEST_RATE:
        raise BadValueError(f"it must be more than zero; write {example}")
    return rate


def parse_duration(text: str) -> float:
    """Seconds, from a duration as Go writes them, or with `d` for 24 hours."""
    example = "a duration in d, h, m, s or ms, such as 90s or 1h30m"
    text = _SPACE_BY_A_UNIT.sub("", _cleaned(text, example))
    # durationpy adds weeks, months and years, which Go does not have.
    if not re.search("w|mm|y", text):
        with suppress(durationpy.DurationError):
            return durationpy.from_str(text).total_seconds()
    raise BadValueError(f"write {example}")


def parse_choice(text: str, choices: tuple[T, ...]) -> T:
    for choice in choices:
        if choice == text.strip().lower():
            return choice
    raise BadValueError(f"write one of {', '.join(map(str, choices))}")
