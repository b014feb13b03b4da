"""The webhook's certificates, which the replicas share in a Secret and renew with no gap.

Each is self-signed, and the API server trusts all that the Secret holds. A new one is trusted for a month
before it is served, and an old one for a month after, so no replica has to act at a given moment.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from firstdone.kube import keys
from firstdone.kube.client import Api, ApiError

CONFIGURATION = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{keys.WEBHOOKS}"
SECRET = "firstdone-webhook"
LIFE, OVERLAP = timedelta(days=365), timedelta(days=30)

Names = frozenset[x509.GeneralName]


class Pair(NamedTuple):
    """A certificate, and a PEM file of it and its key."""

    certificate: x509.Certificate
    pem: bytes

    def left(self, now: datetime) -> timedelta:
        return self.certificate.not_valid_after_utc - now


def keep_certificates(api: Api, now: float) -> bytes:
    """Renews the Secret's certificates if that is due, has them trusted, and returns the one to serve."""
    moment, path = datetime.fromtimestamp(now, UTC), f"/api/v1/namespaces/{api.home}/secrets/{SECRET}"
    while True:
        configuration, secret = (msgspec.json.decode(api.call("GET", each)) for each in (CONFIGURATION, path))
        clients = [webhook["clientConfig"] for webhook in configuration.get("webhooks", ())]
        pairs = renewed(secret.get("data", {}), frozenset(map(_name, clients)), moment)
        data, trusted = stored(pairs), b"".join(each.certificate.public_bytes(Encoding.PEM) for each in pairs)
        bundle = b64encode(trusted).decode()
        try:
            if data != secret.get("data"):
                api.call("PUT", path, body=secret | {"data": data})
            if any(client.get("caBundle") != bundle for client in clients):
                for client in clients:
                    client["caBundle"] = bundle
                api.call("PUT", CONFIGURATION, body=configuration)
            return served(pairs, moment).pem
        except ApiError as error:
            # The other replica was first, and what it wrote will do.
            if error.status != HTTPStatus.CONFLICT:
                raise


def renewed(data: Mapping[str, str], names: Names, now: datetime) -> list[Pair]:
    """Those of a Secret's data that can serve for these names, oldest first, and a new one if it is due."""
    pairs = []
    for text in data.values():
        with suppress(ValueError, x509.ExtensionNotFound):
            pair = Pair(x509.load_pem_x509_certificate(b64decode(text)), b64decode(text))
            named = pair.certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            if names <= set(named) and pair.left(now) > timedelta(0) and b"PRIVATE KEY" in pair.pem:
                pairs.append(pair)
    pairs.sort(key=lambda each: each.left(now))
    return pairs if pairs and pairs[-1].left(now) > 2 * OVERLAP else [*pairs, _issue(names, now)]


def served(pairs: list[Pair], now: datetime) -> Pair:
    return next(each for each in pairs if each.left(now) > OVERLAP)


def stored(pairs: list[Pair]) -> dict[str, str]:
    return {f"{each.certificate.serial_number:x}.pem": b64encode(each.pem).decode() for each in pairs}


def _name(client: Mapping[str, Any]) -> x509.GeneralName:
    """What the API server looks for in the certificate."""
    if service := client.get("service"):
        return x509.DNSName(f"{service['name']}.{service['namespace']}.svc")
    host = urlsplit(client["url"]).hostname
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(names: Names, now: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SECRET)])
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        # The API server's clock may be behind this one.
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + LIFE)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return Pair(certificate, certificate.public_bytes(Encoding.PEM) + private)
