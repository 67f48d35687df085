"""How a broker's or a camera's certificate is checked."""

import ssl
from pathlib import Path


def client_context(ca_file: Path | None = None) -> ssl.SSLContext:
    """The chain, the dates and the host's name are checked. Without `ca_file`, the system's authorities count."""
    context = ssl.create_default_context(cafile=ca_file)
    # The strict rules refuse an authority that a plant has made with a plain `openssl req -x509`.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
