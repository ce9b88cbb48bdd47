"""A certificate authority for one delegation. Its key exists only in Remit's memory."""

import secrets
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from remit.policy import hosts

_PEM = serialization.Encoding.PEM
_NAME = "Remit's proxy"
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class Authority:
    """Certificates have every extension that strict checks, such as Python 3.13's, insist on."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.certificate = self._signed(
            _NAME, self._key, x509.BasicConstraints(ca=True, path_length=0), _SIGNS_CERTIFICATES
        )
        self.context_for = lru_cache(maxsize=256)(self._context_for)

    def _context_for(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        names = hosts.LOCALHOST if host in hosts.LOCALHOST else [host]
        certificate = self._signed(
            f"A host behind {_NAME}",
            key,
            x509.BasicConstraints(ca=False, path_length=None),
            x509.SubjectAlternativeName(map(_alternative_name, names)),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # OpenSSL takes a key only from a file, so it is encrypted for the moment that it is there.
        password = secrets.token_hex().encode()
        locked = serialization.BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(
                certificate + key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, locked)
            )
            context.load_cert_chain(file.name, password=password)
        return context

    def _signed(
        self, name: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        now, public = datetime.now(UTC), key.public_key()
        builder = (
            x509.CertificateBuilder()
            .subject_name(_common_name(name))
            .issuer_name(_common_name(_NAME))
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=365))
        )
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for each in (*extensions, issuer, x509.SubjectKeyIdentifier.from_public_key(public)):
            critical = isinstance(each, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(each, critical)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _common_name(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
