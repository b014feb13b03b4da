"""The webhook's certificates, over years."""

from base64 import b64encode
from datetime import UTC, datetime, timedelta

from cryptography import x509

from firstdone.server.certificates import LIFE, OVERLAP, renewed, served, stored

START = datetime(2027, 1, 1, tzinfo=UTC)
NAMES = frozenset([x509.DNSName("firstdone-webhook.firstdone.svc")])


def test_each_is_trusted_for_weeks_before_it_is_served_and_after():
    data, trusted, serving = {}, [], []
    for week in range(160):
        now = START + timedelta(weeks=week)
        pairs = renewed(data, NAMES, now)
        data = stored(pairs)
        trusted.append(pairs)
        serving.append(served(pairs, now))
    assert len(set(serving)) == 4 and max(map(len, trusted)) == 2
    for week, pair in enumerate(serving):
        assert all(pair in pairs for pairs in trusted[max(week - 3, 0) : week + 4])


def test_one_that_is_expired_damaged_or_for_another_namespace_is_replaced():
    data = stored(renewed({}, NAMES, START))
    assert stored(renewed(data | {"note": b64encode(b"text").decode()}, NAMES, START + OVERLAP)) == data
    elsewhere = frozenset([x509.DNSName("firstdone-webhook.gpus.svc")])
    cut_short = {name: text[: len(text) // 8 * 4] for name, text in data.items()}
    for case in ((data, NAMES, START + LIFE), (data, elsewhere, START), (cut_short, NAMES, START)):
        (pair,) = renewed(*case)
        assert stored([pair]).keys() != data.keys()
