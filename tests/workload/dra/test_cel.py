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
        f"cel.bind(gpu, {GPU}, gpu.type == 'gpu')",
        f"{GPU}.type == 'gpu' ? true : false",
        f"{GPU}.productName.matches('(a+)+$')",
        f"{GPU}.productName.matches('.*.*.*.*.*.*x')",
        f"{GPU}.productName.matches('.*.*{'(|)' * 12}x')",
        f"'{'a' * 1900}'.matches('.*.*.*b')",
        f"{GPU}.productName.matches('(')",
        f"{GPU}.productName == 'Tesla\\u0020T4'",
        "1 < 2 < 3",
        "__import__('os').getcwd() == ''",
        "(" * 900 + "true" + ")" * 900,
        "!" * 1900 + "true",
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
