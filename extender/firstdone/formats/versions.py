"""Reading the JSON that firstdone stores, each piece of which carries a version."""

from typing import TypeVar

import msgspec

T = TypeVar("T")


class UnreadableError(ValueError):
    """Stored JSON that is corrupt, or was written by a newer release."""


class _Header(msgspec.Struct):
    """The one field that every version of a stored format has."""

    version: int


def decode_versioned(text: str, schema: type[T], *, version: int) -> T:
    """`schema` must read every version up to `version`."""
    try:
        found = msgspec.json.decode(text, type=_Header).version
        if not 1 <= found <= version:
            raise UnreadableError(f"it has format version {found}, and this release reads version {version}")
        return msgspec.json.decode(text, type=schema)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise UnreadableError(f"it is corrupt: {error}") from error


def recast(value: object, schema: type[T]) -> T:
    """From a type of the code to its stored twin or back, by their fields' names, which a test compares."""
    return msgspec.convert(msgspec.to_builtins(value), schema)
