import math
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstdone.kube.quantities import BadValueError, parse_count, parse_duration, parse_size, parse_speed
from firstdone.kube.units import duration
from firstdone.workload.annotations import ALL_POD_KEYS, NODE_KEYS

GIB = 2**30


@pytest.mark.parametrize(
    ("parse", "spellings", "value"),
    [
        (
            parse_size,
            ["20Gi", "20gi", " 20 GiB ", "20GIB", "20\u00a0Gi", "20,480Mi", "21474836480", "2e1Gi"],
            20 * GIB,
        ),
        (
            parse_size,
            ["20G", "20 gb", "2e10", "2E+10", "20_000m", "20 000 000 000", "20000000000B", ".02T"],
            20e9,
        ),
        (parse_size, ["1000000", "1M", "1,000k"], 1e6),
        (parse_size, ["1E", "1000P"], 1e18),
        (
            parse_count,
            ["50000", "50k", "50 K", "50,000", "50 000", "50_000", "5e4", "50000.0", "0.05M", "+50k\n"],
            50_000,
        ),
        (parse_count, ["1.1k", "1,100.0"], 1100),
        (parse_count, ["0"], 0),
        (parse_speed, ["1.88GB/s", "1880 MB/s", "1.88g/S", " 1,880M / s"], 1.88e9),
        (parse_speed, ["1gb/s", "1GB/S", "1G/s"], 1e9),
        (parse_size, ["1Gb", "1000Mb"], 1e9),
        (parse_duration, ["90s", "1m30s", "1.5m", "1m 30s", "90000ms", " 90S ", "1 m 30 s"], 90),
        (parse_duration, ["1.5d", "1d12h", "1D 12h", "36h"], 129_600),
        (parse_duration, ["0", "0s"], 0),
    ],
)
def test_every_spelling_gives_the_same_value(parse, spellings, value):
    assert [parse(text) for text in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("parse", "texts", "fix"),
    [
        (parse_size, ["7B", "70 b", "1.5B", "8x7B"], "parameter count"),
        (parse_size, ["20", "999999", "0"], "needs a unit"),
        (parse_size, ["-1Gi"], "negative"),
        (parse_size, ["0Gi"], "more than zero"),
        (parse_size, ["1,5G", "0,500G", "1,00,000k"], "decimals take a point"),
        (parse_size, ["20 gigs", "20Gbit"], "not a unit"),
        (parse_size, ["1e999", "1e30G"], "impossibly large"),
        (parse_size, ["", "nan", "inf", "Gi", "2 0Gi", "\uff12\uff10Gi"], "such as 20Gi"),
        (parse_size, ["1" * 100], "characters long"),
        (parse_count, ["50.000"], "for thousands write 50000"),
        (parse_count, ["1.000.000"], "for thousands write 1000000"),
        (parse_count, ["1.5", "1.2345k"], "fraction"),
        (parse_count, ["5Ki", "5B"], "k and M"),
        (parse_count, ["-5"], "negative"),
        (parse_speed, ["1.88GB", "10Gbps", "1GB/min"], "ends in /s"),
        (parse_speed, ["1Gb/s", "800 Mb / s", "1Gib/s", "10Gb/S", "500Kb/s"], "may mean bits"),
        (parse_speed, ["400/s"], "needs a unit"),
        (parse_duration, ["90", "1y", "", "s", "1h30", "1 0s", "1m s", "1mm", "1..5s"], "such as 90s"),
        (parse_duration, ["-1s"], "negative"),
    ],
)
def test_what_is_ambiguous_or_impossible_is_refused_with_its_fix(parse, texts, fix):
    for text in texts:
        with pytest.raises(BadValueError, match=fix):
            parse(text)


@given(st.integers(10**6, 10**15), st.sampled_from(",_ "))
def test_grouped_digits_read_as_the_number(number, gap):
    text = f"{number:,}".replace(",", gap)
    assert parse_size(text) == parse_count(text) == number


@given(st.text("0123456789.,_ eE+-kKmMgGiBbsh/=x\n", max_size=14) | st.text(max_size=80))
def test_any_text_is_refused_or_gives_finite_figures(text):
    for parse in {*ALL_POD_KEYS.values(), *NODE_KEYS.values()}:
        with suppress(BadValueError):
            value = parse(text)
            numbers = value.values() if isinstance(value, dict) else [value]
            assert all(0 <= number < math.inf for number in numbers if isinstance(number, int | float))


def test_times_read_as_people_say_them():
    times = [0.04, 4.26, 50.2, 120, 2000, 9000]
    assert [duration(each) for each in times] == ["0 s", "4.3 s", "50 s", "2 min", "33 min", "2.5 h"]
