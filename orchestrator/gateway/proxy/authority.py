"""A certificate authority for one run, which can vouch only for the hosts that the proxy opens."""

import secrets
import ssl
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# A bot's clock may be set to any date. The key ends with the run, so the dates protect nothing.
_FROM, _UNTIL = datetime(1970, 1, 2, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


class Authority:
    """Signs for `domains` and their subdomains. Its key is only ever in this process's memory."""

    def __init__(self, domains: Iterable[str]) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"orchestrator run {secrets.token_hex(4)}")
        self._contexts: dict[str, ssl.SSLContext] = {}
        limits = x509.NameConstraints([x509.DNSName(name) for name in sorted(domains)], None)
        self.certificate = self._signed(
            self._draft(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .add_extension(limits, critical=True)
        )

    def context_for(self, host: str) -> ssl.SSLContext:
        """The TLS settings with which to answer as `host`."""
        if host not in self._contexts:
            self._contexts[host] = self._new_context(host)
        return self._contexts[host]

    def _new_context(self, host: str) -> ssl.SSLContext:
        key = ec.generate_private_key(ec.SECP256R1())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = self._signed(
            self._draft(_name("orchestrator proxy"), key)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
        )
        # The ssl module reads a key only from a file, so the host's passes through one encrypted.
        password = secrets.token_hex(32).encode()
        encrypted = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(password),
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1", "h2"])  # so h2 is chosen only if it must be
        with tempfile.TemporaryDirectory(prefix="orchestrator-") as folder:
            file = Path(folder, "host.pem")
            file.write_bytes(certificate + encrypted)
            context.load_cert_chain(file, password=password)
        return context

    def _draft(self, name: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        public = key.public_key()
        return x509.CertificateBuilder(
            self._name, name, public, x509.random_serial_number(), _FROM, _UNTIL
        ).add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)

    def _signed(self, draft: x509.CertificateBuilder) -> bytes:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])
