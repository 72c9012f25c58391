"""Which key belongs to which server. Nothing here sends a request."""

import itertools
import os
from contextlib import suppress

import pytest

from semlake.extract.backends.keys import Address, account_headers, key_variable, read_key
from semlake.lake.errors import SemlakeError


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("OPENAI_", "SEMLAKE_KEY", "SEMLAKE_HTTP_KEY"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://openrouter.ai/api/v1", "SEMLAKE_KEY_OPENROUTER_AI"),
        ("HTTPS://OpenRouter.AI:443", "SEMLAKE_KEY_OPENROUTER_AI"),
        ("http://openrouter.ai/api/v1", "SEMLAKE_HTTP_KEY_OPENROUTER_AI"),
        ("https://a-b.example", "SEMLAKE_KEY_A__B_EXAMPLE"),
        ("http://localhost:8000/v1", "SEMLAKE_KEY_LOCALHOST"),
        ("http://localhost.example/v1", "SEMLAKE_HTTP_KEY_LOCALHOST_EXAMPLE"),
        ("http://127.0.0.1:8000/v1", "SEMLAKE_KEY_127_0_0_1"),
        ("http://[0:0::1]:8000/v1", "SEMLAKE_KEY__" + "0" * 31 + "1"),
        ("https://faß.example", "SEMLAKE_KEY_XN____FA__HIA_EXAMPLE"),
    ],
)
def test_a_host_has_a_variable(url, variable):
    assert key_variable(url) == variable


def test_no_two_hosts_share_a_variable_even_with_a_port():
    owners = {}
    for letters in itertools.chain(*(itertools.product("a1.-_", repeat=size) for size in range(1, 7))):
        with suppress(SemlakeError):
            variable = key_variable(f"https://{''.join(letters)}")
            for name in (variable, f"{variable}_1"):
                assert owners.setdefault(name, letters) == letters
    assert len(owners) > 1000


@pytest.mark.parametrize(
    "host", ["a.example.", "a..example", "127.0.0.1.8000", "[fe80::1%25x]", "a.example:0", "u@a.b"]
)
def test_an_address_that_could_be_read_in_two_ways_is_refused(host):
    with pytest.raises(SemlakeError, match="base_url"):
        Address.of(f"https://{host}/v1")


def test_a_port_may_have_a_key_of_its_own(monkeypatch):
    monkeypatch.setenv("SEMLAKE_KEY_LOCALHOST_8000", "one")
    assert [read_key(f"http://localhost:{port}") for port in (8000, 8001)] == ["one", ""]
    monkeypatch.setenv("SEMLAKE_KEY_LOCALHOST", "any")
    assert [read_key(f"http://localhost:{port}") for port in (8000, 8001)] == ["one", "any"]


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("https://gateway.example/other", True),
        ("http://api.openai.com/v1", False),
        ("http://gateway.example/v1", False),
        ("https://gateway.example:8443/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://a.example/api.openai.com", False),
    ],
)
def test_openais_key_and_account_go_only_to_openai_or_the_users_own_gateway(monkeypatch, url, gets_it):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("OPENAI_ORG_ID", "lab")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert (read_key(url), account_headers(url)) == (("key", {"OpenAI-Organization": "lab"}) if gets_it else ("", {}))
