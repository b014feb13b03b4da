import msgspec
import pytest

from firstdone.workload.dra.cel import can_follow, meets
from firstdone.workload.dra.devices import read_slice
from firstdone.workload.dra.schema import SliceObject
from tests.cache.dra.selectors import SELECTORS
from tests.claims import ATTRIBUTES as GPU
from tests.claims import H100, T4, resource_slice

MODELS = read_slice(msgspec.convert(resource_slice("n", T4, H100), SliceObject)).devices.values()


@pytest.mark.parametrize(("expression", "expected"), SELECTORS.items())
def test_common_selectors_are_followed(expression, expected):
    assert can_follow(expression)
    assert [
        name for name, model in zip(("t4", "h100"), MODELS, strict=True) if meets(model, (expression,))
    ] == expected


@pytest.mark.parametrize(
    "expression",
    [
        f"{GPU}.uuid == 'GPU-gpu-0'",
        f"{GPU}['pciBusID'] == '0000:01:00.0'",
        f"'uuid' in {GPU}",
        "device.attributes['resource.kubernetes.io'].?pcieRoot.hasValue()",
        "device.allowMultipleAllocations",
        f"{GPU}.productName.matches('{'[a-z]{1000}' * 50}')",
        f"{GPU}.productName.matches(r'\\pL')",
        f"{GPU}.productName.replace('a', 'aaaaaaaa') == ''",
        "cel.bind(a, 'aaaa', a + a) == ''",
        "cel.bind(a, [1, 1], cel.bind(b, [a, a], b == b))",
        "optional.of(1).optMap(a, [a, a]).optMap(b, [b, b]).hasValue()",
        "[1, 2].all(a, a > 0)",
        "[1, 2].map(a, [1, 2]) == []",
        "'\ud800' == ''",
        "__import__('os').getcwd() == ''",
        "(" * 900 + "true" + ")" * 900,
        "true && " * 1000 + "true",
        "\0",
        "",
    ],
)
def test_any_other_selector_rules_nothing_out(expression):
    assert not can_follow(expression)
    assert all(meets(model, (expression,)) for model in MODELS)


def test_like_devices_share_one_model():
    first, second = read_slice(msgspec.convert(resource_slice("n", T4, T4), SliceObject)).devices.values()
    assert first is second


def test_each_alternative_of_a_pattern_may_have_its_own_repeats():
    selector = f"{GPU}.productName.matches('.*A100.*|.*H100.*')"
    assert [meets(model, (selector,)) for model in MODELS] == [False, True]


@pytest.mark.parametrize(
    "expression",
    [
        f"{GPU}.absent == 1",
        f"{GPU}.productName.matches('(')",
        f"'{'a' * 1900}'.matches('(a+)+.*.*.*b')",
        f"{GPU}.productName.major() == 1",
        "semver('none').major() == 1",
        "['a', 1].compareTo([2, 'b']) == 0",
        "'text'",
        "optional.of(true)",
    ],
)
def test_a_selector_that_fails_or_is_not_true_selects_nothing(expression):
    assert can_follow(expression)
    assert not any(meets(model, (expression,)) for model in MODELS)


@pytest.mark.parametrize("written", [(8, False), ("8", "false")], ids=["by the API server", "in a file"])
def test_numbers_and_booleans_have_their_types(written):
    attributes = {"cores": {"int": written[0]}, "shared": {"bool": written[1]}}
    source = resource_slice("n", {"name": "gpu-0", "attributes": attributes})
    (model,) = read_slice(msgspec.convert(source, SliceObject)).devices.values()
    assert meets(model, (f"{GPU}.cores > 7 && !{GPU}.shared",))
    assert not meets(model, (f"{GPU}.cores > 8 || {GPU}.shared",))
