"""The common part of CEL, in which classes and claims select devices.

kube-scheduler has the last word on a free device. This only says which busy ones are worth waiting for, so
whatever it cannot follow for certain, it declines. With its operators respelt, that part is Python's grammar,
and `ast` parses it. Nothing is executed.
"""

import ast
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from firstdone.workload.dra.devices import DeviceModel, is_identifying, parse_version
from firstdone.workload.resources import parse_quantity

Test = Callable[[DeviceModel], Any]

# Selectors are read while kube-scheduler waits.
LONGEST = 2000
_TOKEN = re.compile(r"""'[^'\n]*'|"[^"\n]*"|//.*|&&|\|\||!=?|\s+""")
# Python's `~` binds as tightly as CEL's `!`, which `not` does not.
_RESPELT = {"&&": " and ", "||": " or ", "!": "~"}
# Words, classes, alternatives and `.*` mean the same to RE2. Few repeats and groups keep a match quick.
_PLAIN_PATTERN = re.compile(r"(\(\?i\))?([\w ^$|()\[\]-]|\.\*?)*")
_MOST_REPEATS = 3
_MOST_GROUPS = 2
_MOST_ALTERNATIVES = 12
# No attribute is longer.
_LONGEST_TEXT = 64

_COMPARISONS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda value, values: value in values,
}
_METHODS: dict[str, Callable[..., Any]] = {
    "compareTo": lambda left, right: (left > right) - (left < right),
    "isGreaterThan": operator.gt,
    "isLessThan": operator.lt,
    "contains": operator.contains,
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "lowerAscii": str.lower,
    "upperAscii": str.upper,
    "major": operator.itemgetter(0),
    "minor": operator.itemgetter(1),
}
_LITERALS: dict[str, Callable[[str], Any]] = {"quantity": parse_quantity, "semver": parse_version}
# A missing attribute, or a value of another type.
_MISMATCH = (LookupError, TypeError)


class _NotFollowedError(Exception):
    """The selector uses more of CEL than this module does, or an attribute that is not kept."""


def can_follow(expression: str) -> bool:
    return _compiled(expression) is not None


@lru_cache(maxsize=4096)
def meets(model: DeviceModel, expressions: tuple[str, ...]) -> bool:
    """False only if the device fails one of the selectors that can be followed."""
    return all(_holds(test, model) for test in map(_compiled, expressions) if test)


def _holds(test: Test, model: DeviceModel) -> bool:
    try:
        return test(model) is True
    except _MISMATCH:
        return False


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Test | None:
    # The two languages differ in their escapes.
    if len(expression) > LONGEST or "\\" in expression:
        return None
    try:
        return _compile(ast.parse(_TOKEN.sub(_respell, expression).strip(), mode="eval").body)
    except (_NotFollowedError, SyntaxError, ValueError, RecursionError, MemoryError, re.error):
        return None


def _respell(token: re.Match[str]) -> str:
    return " " if token[0].isspace() or token[0].startswith("//") else _RESPELT.get(token[0], token[0])


def _compile(node: ast.expr) -> Test:
    match node:
        case ast.Constant(value=str() | int() as value) if len(str(value)) <= _LONGEST_TEXT:
            return lambda _: value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
            return lambda _: -number
        case ast.Name(id="true" | "false" as word):
            return lambda _: word == "true"
        case ast.List(elts=items):
            parts = list(map(_compile, items))
            return lambda model: [part(model) for part in parts]
        case ast.BoolOp(op=joint, values=operands):
            parts, join = list(map(_compile, operands)), all if isinstance(joint, ast.And) else any
            return lambda model: join(_holds(part, model) for part in parts)
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return _applied(operator.not_, operand)
        case ast.Compare(left=left, ops=[comparison], comparators=[right]) if (
            type(comparison) in _COMPARISONS
        ):
            return _applied(_COMPARISONS[type(comparison)], left, right)
        case ast.Call(keywords=[]):
            return _call(node)
    return _field(node)


def _call(node: ast.Call) -> Test:
    match node.func, node.args:
        case ast.Name(id=name), [ast.Constant(value=str(text))] if name in _LITERALS:
            value = _LITERALS[name](text)
            return lambda _: value
        case ast.Name(id="has"), [argument]:
            field = _field(argument)
            return lambda model: _holds(lambda each: field(each) is not None, model)
        case ast.Attribute(value=subject, attr="matches"), [ast.Constant(value=str(text))] if _is_plain(text):
            pattern = re.compile(text)
            return _applied(lambda value: pattern.search(value) is not None, subject)
        case ast.Attribute(value=subject, attr=name), arguments if name in _METHODS:
            return _applied(_METHODS[name], subject, *arguments)
    raise _NotFollowedError


def _is_plain(pattern: str) -> bool:
    groups = pattern.removeprefix("(?i)").count("(")
    # Only in a group do alternatives multiply the ways to match.
    repeats = pattern.count("*") + 1 if groups else max(each.count("*") for each in pattern.split("|"))
    is_quick = (
        repeats <= _MOST_REPEATS and groups <= _MOST_GROUPS and pattern.count("|") <= _MOST_ALTERNATIVES
    )
    return is_quick and _PLAIN_PATTERN.fullmatch(pattern) is not None


def _applied(function: Callable[..., Any], *arguments: ast.expr) -> Test:
    parts = list(map(_compile, arguments))
    return lambda model: function(*(part(model) for part in parts))


def _field(node: ast.expr) -> Test:
    match _path(node):
        case ["device", "driver"]:
            return lambda model: model.driver
        case ["device", "attributes" | "capacity" as table, domain, name] if not is_identifying(name):
            return lambda model: dict(getattr(model, table))[f"{domain}/{name}"]
    raise _NotFollowedError


def _path(node: ast.expr) -> list[str]:
    match node:
        case ast.Name(id=name):
            return [name]
        case (
            ast.Attribute(value=owner, attr=name)
            | ast.Subscript(value=owner, slice=ast.Constant(value=str(name)))
        ):
            return [*_path(owner), name]
    raise _NotFollowedError
