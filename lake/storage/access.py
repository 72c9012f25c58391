"""Finds the server that holds a bucket, and the key that opens it. boto3 reads the AWS profiles, and signs in."""

import os
import re
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore.exceptions import ProfileNotFound
from obstore.auth.boto3 import Boto3CredentialProvider

from semlake.lake.errors import SemlakeError

INSTANCE_VARIABLE = "SEMLAKE_INSTANCE_CREDENTIALS"
# boto3 renews a key that has less than this left, so obstore must not keep one for longer.
KEY_LIFE = timedelta(minutes=10)


@dataclass(frozen=True)
class Access:
    endpoint: str | None
    region: str
    keys: Boto3CredentialProvider | None
    """With None, requests must be marked as unsigned, or obstore would ask a cloud's metadata address for a key."""

    @property
    def server(self) -> str:
        return self.endpoint or f"Amazon S3 in {self.region}"


def find_access() -> Access:
    try:
        return _access(
            frozenset(each for each in os.environ.items() if each[0].startswith(("AWS_", INSTANCE_VARIABLE)))
        )
    except ProfileNotFound as error:
        raise SemlakeError(f"{error}. Check AWS_PROFILE.") from None
    except SemlakeError:
        raise
    except Exception as error:  # each way to sign in raises its own kinds, whose words can quote a key
        raise SemlakeError(
            f"The AWS variables or profile are incomplete or unreadable ({type(error).__name__}). Set both "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or try the profile with `aws sts get-caller-identity`. "
            f"One that takes the role of a cloud machine needs {INSTANCE_VARIABLE}=true."
        ) from None


@cache
def _access(_variables: frozenset[tuple[str, str]]) -> Access:
    """Signs in once for as long as the variables stay the same."""
    session = botocore.session.Session()
    profile = session.get_scoped_config()
    endpoint = _variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT") or profile.get("endpoint_url")
    region = _variable("AWS_REGION", "AWS_DEFAULT_REGION") or profile.get("region")
    if not endpoint and not region:
        raise SemlakeError(
            "The lake is a URL, and nothing says which server has that bucket. Set AWS_REGION for Amazon S3, or "
            "AWS_ENDPOINT_URL for another provider."
        )
    if endpoint and not _is_plain_url(endpoint):
        raise SemlakeError("The bucket's endpoint must look like https://host or http://host:port, with no key in it.")
    if region and not re.fullmatch(r"[\w-]+", region, re.ASCII):
        raise SemlakeError(f"{region!r} is not the name of a region, such as eu-west-1.")
    keys = None if _is_on("AWS_SKIP_SIGNATURE") else _keys(session)
    return Access(endpoint and endpoint.rstrip("/"), region or "us-east-1", keys)


def _keys(session: Any) -> Boto3CredentialProvider | None:
    if not _is_on(INSTANCE_VARIABLE):
        _forbid_metadata(session)
    if (key := _variable("AWS_ACCESS_KEY_ID")) and (secret := _variable("AWS_SECRET_ACCESS_KEY")):
        session.set_credentials(key, secret, _variable("AWS_SESSION_TOKEN"))  # boto3 would keep a pasted line break
    if not (found := session.get_credentials()):
        if _is_on(INSTANCE_VARIABLE):
            raise SemlakeError(f"{INSTANCE_VARIABLE} is set, and this machine has no role that gives it a key.")
        return None
    if not all(re.fullmatch(r"[!-~]+", part) for part in found.get_frozen_credentials() if part):
        raise SemlakeError("The key for the bucket has spaces or odd characters in it. Copy it again.")
    return Boto3CredentialProvider(session, ttl=KEY_LIFE)


def _forbid_metadata(session: Any) -> None:
    """boto3 would ask a metadata address for a missing key, for the source of a role, and for its own defaults."""
    for source in ("container-role", "iam-role"):
        session.get_component("credential_provider").remove(source)
    for profile in session.full_config["profiles"].values():
        if profile.get("credential_source", "").lower() != "environment":
            profile.pop("credential_source", None)
    session.set_config_variable("defaults_mode", "legacy")


def _is_plain_url(endpoint: str) -> bool:
    try:
        port = urlsplit(endpoint).port
    except ValueError:
        return False
    return port != 0 and bool(re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", endpoint, re.ASCII))


def _variable(*names: str) -> str | None:
    return next((value for name in names if (value := os.environ.get(name, "").strip())), None)


def _is_on(name: str) -> bool:
    return (_variable(name) or "").lower() in ("1", "true", "yes", "on")
