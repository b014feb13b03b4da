"""The CEL selectors by which classes and claims choose devices.

kube-scheduler has the last word on a free device. This only says which busy ones are worth waiting for, so
whatever it cannot follow for certain, it declines.

Tenants write selectors, and they are read while kube-scheduler waits. The library has no limit on cost, so
whatever could make a value or a search grow faster than the text is declined too.
"""

import operator
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from firstdone.workload.dra.devices import DeviceModel, is_identifying, parse_version
from firstdone.workload.resources import parse_quantity

LONGEST = 2000
_WITHOUT_LOOPS_OR_JOINING = """
stdlib:
  exclude_macros: [all, exists, exists_one, map, filter]
  exclude_functions: [{name: _+_}]
"""
# A pattern's counted repeats and Unicode classes are slow to compile, and one variable can multiply another.
_COSTLY = re.compile(r"[{\\]|(bind|optMap|optFlatMap).*(bind|optMap|optFlatMap)", re.DOTALL)
# The ways to name a key: `.key`, `['key']` and `'key' in`.
_KEY = re.compile(r"""\.\s*\??(\w++)(?!\()|[\w\]]\[\s*\??['"]([^'"]*)|([\w./]*+)['"]\s*in\b""")
_ORDER: dict[str, Callable[[Any, Any], int]] = {
    "compareTo": lambda left, right: (left > right) - (left < right),
    "isGreaterThan": operator.gt,
    "isLessThan": operator.lt,
}


def can_follow(expression: str) -> bool:
    return _compiled(expression) is not None


@lru_cache(maxsize=4096)
def meets(model: DeviceModel, expressions: tuple[str, ...]) -> bool:
    """False only if the device fails one of the selectors that can be followed. An error is a failure."""
    try:
        return all(
            program.eval(data=_variables(model, expression)).value() is True
            for expression in expressions
            if (program := _compiled(expression))
        )
    except RuntimeError:
        return False


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    if len(expression) > LONGEST or _COSTLY.search(expression) or any(map(is_identifying, _keys(expression))):
        return None
    try:
        return _environment().compile(expression)
    except (RuntimeError, TypeError):
        return None


def _keys(expression: str) -> list[str]:
    return ["".join(ways) for ways in _KEY.findall(expression)]


def _variables(model: DeviceModel, expression: str) -> dict[str, Any]:
    def by_domain(entries: tuple[tuple[str, Any], ...]) -> dict[str, dict[str, Any]]:
        # To Kubernetes, a domain that the device lacks is empty.
        domains: dict[str, dict[str, Any]] = {key: {} for key in re.findall(r"\[.([\w.-]+).\]", expression)}
        for qualified, value in entries:
            domain, _, name = qualified.partition("/")
            domains.setdefault(domain, {})[name] = list(value) if isinstance(value, tuple) else value
        return domains

    return {
        "device.driver": model.driver,
        "device.attributes": by_domain(model.attributes),
        "device.capacity": by_domain(model.capacity),
    }


@cache
def _environment() -> Any:
    """With the common functions of Kubernetes' libraries. A quantity is a number, and a version a list."""
    # 15 MB, which a cluster without DRA need not pay.
    from cel_expr_python import cel  # type: ignore[import-untyped]
    from cel_expr_python.ext import ext_bindings, ext_optional  # type: ignore[import-untyped]

    kind = cel.Type
    text, number, version = kind.STRING, kind.DOUBLE, kind.List(kind.INT)

    def function(name: str, result: Any, body: Any, *signatures: list[Any], is_member: bool = True) -> Any:
        overloads = (
            cel.Overload(f"{name}{at}", result, each, is_member, body) for at, each in enumerate(signatures)
        )
        return cel.FunctionDecl(name, list(overloads))

    functions = [
        function("quantity", number, parse_quantity, [text], is_member=False),
        function("semver", version, lambda written: list(parse_version(written)), [text], is_member=False),
        function("lowerAscii", text, str.lower, [text]),
        function("upperAscii", text, str.upper, [text]),
        function("major", kind.INT, operator.itemgetter(0), [version]),
        function("minor", kind.INT, operator.itemgetter(1), [version]),
        *(function(name, kind.DYN, body, [number] * 2, [version] * 2) for name, body in _ORDER.items()),
    ]
    table = kind.Map(text, kind.Map(text, kind.DYN))
    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_WITHOUT_LOOPS_OR_JOINING),
        variables={"device.driver": text, "device.attributes": table, "device.capacity": table},
        extensions=[ext_bindings.ExtBindings(), ext_optional.ExtOptional()],
        functions=functions,
    )
