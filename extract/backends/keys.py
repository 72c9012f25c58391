"""Which key goes to which server. A study file may come from anyone, so only the environment decides that."""

import os
import re
from contextlib import suppress
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

import httpx

from semlake.lake.errors import SemlakeError

OPENAI_URL, OPENAI_KEY = "https://api.openai.com/v1", "OPENAI_API_KEY"
OPENAI_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
# No two hosts share a variable: a run of underscores is a dot if it has 1, an underscore if 3, and hyphens if even.
SPELLING = str.maketrans({".": "_", "-": "__", "_": "___"})
# A host's last part is no number, which would be taken for a port.
HOST_NAME = re.compile(r"(?!(.*\.)?\d+$)[a-z0-9]+((-+|[._])[a-z0-9]+)*")


class Address(NamedTuple):
    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, base_url: str | None) -> "Address":
        """The library that sends the requests reads the address, so both always mean the same host."""
        with suppress(httpx.InvalidURL, ValueError):
            url = httpx.URL(base_url or "")
            if url.userinfo or url.query:
                raise SemlakeError(
                    "A `base_url` must hold no password and no query, because it is shown and stored. "
                    "Take them out, and `semlake plan` names the environment variable for the key."
                )
            host = url.raw_host.decode("ascii").lower()
            if url.scheme in ("http", "https") and (url.port is None or 0 < url.port < 2**16) and "%" not in host:
                host = host if HOST_NAME.fullmatch(host) else str(ip_address(host))
                return cls(url.scheme, host, url.port or (443 if url.scheme == "https" else 80))
        raise SemlakeError(
            "A hosted model needs its server's address as `base_url`, such as http://localhost:8000/v1, "
            "with no dot at the end of the host's name."
        )

    @property
    def is_local(self) -> bool:
        with suppress(ValueError):
            return ip_address(self.host).is_loopback
        return self.host == "localhost"


def key_variable(base_url: str | None) -> str:
    """Returns the environment variable that holds this server's key, or the one to set if none does."""
    address = Address.of(base_url)
    host = f"_{IPv6Address(address.host).packed.hex()}" if ":" in address.host else address.host.translate(SPELLING)
    # A study file must not be able to send a key over the network in the clear by writing http for https.
    prefix = "SEMLAKE_KEY_" if address.scheme == "https" or address.is_local else "SEMLAKE_HTTP_KEY_"
    own = prefix + host.upper()
    names = [f"{own}_{address.port}", own, *[OPENAI_KEY] * _is_openais(address)]
    return next((name for name in names if _value(name)), own)


def read_key(base_url: str | None) -> str:
    """Returns this server's key, which is empty if it has none."""
    key = _value(variable := key_variable(base_url))
    if not (key.isascii() and key.isprintable()):
        raise SemlakeError(f"The key in {variable} has a character that no key has. Set it anew.")
    return key


def account_headers(base_url: str | None) -> dict[str, str]:
    """Returns the organisation and project that OpenAI should bill. No other server learns them."""
    named = OPENAI_ACCOUNT if _is_openais(Address.of(base_url)) else {}
    return {header: _value(variable) for header, variable in named.items() if _value(variable)}


def key_notice(base_url: str | None) -> str:
    variable, host = key_variable(base_url), Address.of(base_url).host
    if _value(variable):
        return f"The key in ${variable} goes to {host}."
    return f"No key goes to {host}. If it needs one, put it in ${variable}."


def _is_openais(address: Address) -> bool:
    with suppress(SemlakeError):
        return address == Address.of(OPENAI_URL) or address == Address.of(_value("OPENAI_BASE_URL"))
    return False


def _value(variable: str) -> str:
    return os.environ.get(variable, "").strip()
