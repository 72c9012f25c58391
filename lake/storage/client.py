"""Requests to an S3 server. They wait out a failure that may pass, and their errors never hold a key."""

import logging
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from obstore import exceptions
from obstore.store import S3Store

from semlake.lake.errors import BucketError
from semlake.lake.storage.access import INSTANCE_VARIABLE, Access
from semlake.lake.storage.interface import Entry

RETRY_SECONDS = 3
"""obstore repeats a request for this long. A server that has never answered is then more likely mistyped than down."""
PATIENCE_SECONDS = 600
QUICK_TRIES = 5
MAY_PASS = (exceptions.GenericError, exceptions.AlreadyExistsError)
"""obstore does not repeat a listing that was cut short, or a plain write that met another (status 409)."""
_STATUS, _CODE = re.compile(r"status code: (\d{3})"), re.compile(r"<Code>(\w+)</Code>")
Result = TypeVar("Result")


class Found(NamedTuple):
    content: bytes
    version: str | None


class Client:
    def __init__(self, bucket: str, access: Access) -> None:
        self._bucket, self._access, self._has_answered, self._is_safe = bucket, access, False, False
        self._quotes_etags = True
        # Not every server can delete in bulk. obstore sends the single requests side by side.
        config: Any = {"region": access.region, "skip_signature": not access.keys, "disable_bulk_delete": True}
        options: Any = {"timeout": timedelta(hours=6), "read_timeout": timedelta(minutes=2)}
        if access.endpoint:
            config["endpoint"], options["allow_http"] = access.endpoint, access.endpoint.startswith("http:")
        retries: Any = {"max_retries": 1000, "retry_timeout": timedelta(seconds=RETRY_SECONDS)}
        retries["backoff"] = {"init_backoff": timedelta(seconds=0.025), "max_backoff": timedelta(seconds=2)}
        try:
            self._store = S3Store(
                bucket, config=config, client_options=options, retry_config=retries, credential_provider=access.keys
            )
        except (exceptions.BaseError, ValueError):
            raise BucketError("One of the AWS_* variables has a value that the S3 client cannot use.") from None

    def get(self, name: str, known: Found | None = None) -> Found | None:
        """`known` is not fetched again if it is still current."""

        def request() -> Found | None:
            try:
                got = self._store.get(name, options={"if_none_match": known.version} if known and known.version else {})
            except exceptions.NotModifiedError:
                return known
            version = got.meta["e_tag"]
            return Found(bytes(got.bytes()), version)

        return self._send("read", request, None)

    def download(self, name: str, target: Path) -> bool:
        def request() -> bool:
            got = self._store.get(name)
            with target.open("wb") as file:
                file.writelines(got.stream(1 << 22))
            return True

        return self._send("read", request, False)

    def exists(self, name: str) -> bool:
        return self._send("read", lambda: bool(self._store.head(name)), False)

    def entries(self, folder: str) -> dict[str, Entry]:
        found: list[Any] = self._send("list", lambda: list(self._files(folder)), [])
        return {each["path"]: Entry(each["size"], each["last_modified"].timestamp(), each["e_tag"]) for each in found}

    def first_name(self, folder: str, fits: Callable[[str], bool]) -> str | None:
        """Lists no more of a large bucket than it must."""

        def request() -> str | None:
            return next((each["path"] for each in self._files(folder) if fits(each["path"])), None)

        return self._send("list", request, None)

    def _files(self, folder: str) -> Iterator[Any]:
        """A folder that was made in a provider's console is an empty object. None of a lake's files is empty."""
        return (each for page in self._store.list(folder or None, chunk_size=1000) for each in page if each["size"])

    def put(self, name: str, content: bytes | Path) -> None:
        self._send("write to", lambda: self._store.put(name, content, max_concurrency=4))

    def put_if(self, name: str, content: bytes, replacing: Found | None, patience: float = PATIENCE_SECONDS) -> bool:
        """Returns False if the object is no longer `replacing`, where None is no object.

        It also does if two writes met (status 409). Perhaps neither won, so the caller must look, and try again.
        """
        version = (replacing and replacing.version) or ""
        mode: Any = {"e_tag": version if self._quotes_etags else version.strip('"')} if replacing else "create"

        def request() -> bool:
            with suppress(exceptions.AlreadyExistsError, exceptions.PreconditionError):
                return bool(self._store.put(name, content, mode=mode))
            return False

        return self._send("write to", request, patience=patience)

    def copy(self, name: str, target: str) -> None:
        if self.exists(name):  # servers differ in how they refuse to copy nothing
            self._send("write to", lambda: self._store.copy(name, target), None)

    def delete(self, names: list[str]) -> None:
        if names:
            self._send("delete from", lambda: self._store.delete(names), None)

    def require_conditional_writes(self, folder: str) -> None:
        """A server that ignores the conditions says nothing of it, and two commands would then undo each other."""
        if self._is_safe:
            return
        name = f"{folder}/{uuid.uuid4().hex}"
        self.put(name, b"first")
        try:
            # The content tells what happened, since an answer can be lost and the write then repeated. There is no
            # waiting, because obstore takes a server that does not know the conditions (status 501) to be down.
            self.put_if(name, b"refused", None, patience=0)
            if (first := self.get(name)) and first.version and first.content == b"first":
                self.put_if(name, b"second", first, patience=0)
                if self.get(name) == first:  # Ceph matches an ETag only without its quotes
                    self._quotes_etags = False
                    self.put_if(name, b"second", first, patience=0)
                self.put_if(name, b"refused", first)
                self._is_safe = (last := self.get(name)) is not None and last.content == b"second"
        finally:
            self.delete([name])
        if not self._is_safe:
            raise self._without_conditions()

    def _send(
        self, action: str, request: Callable[[], Result], *if_missing: Result, patience: float = PATIENCE_SECONDS
    ) -> Result:
        """obstore decides what may pass: it repeats such a request, so that it fails only after `RETRY_SECONDS`."""
        _refuse_forked_process()
        deadline, n_quick, n_slow = time.monotonic() + patience * self._has_answered, 0, 0
        while True:
            began = time.monotonic()
            try:
                result, self._has_answered = request(), True
                return result
            except (exceptions.BaseError, FileNotFoundError) as error:
                if isinstance(error, FileNotFoundError) and error.errno:  # of a local file
                    raise
                if isinstance(error, FileNotFoundError) and if_missing and "NoSuchBucket" not in str(error):
                    self._has_answered = True
                    return if_missing[0]
                failure, may_pass = self._explained(action, error), isinstance(error, MAY_PASS)
            # Raised out here, because the server's own words can quote the key.
            if time.monotonic() - began < RETRY_SECONDS or not may_pass:
                if (n_quick := n_quick + 1) == QUICK_TRIES or not may_pass:
                    raise failure
                time.sleep(0.05 * n_quick)
            elif time.monotonic() > deadline:
                self._has_answered = False
                raise failure
            elif (n_slow := n_slow + 1) == 2:
                logging.getLogger("semlake").warning("Waiting for the server of the bucket %s.", self._bucket)

    def _explained(self, action: str, error: Exception) -> BucketError:
        """Only the wording of the message depends on the error's text."""
        bucket, server, text = self._bucket, self._access.server, str(error)
        status, code = (found and found[1] for found in (_STATUS.search(text), _CODE.search(text)))
        if status == "501" and action == "write to":
            return self._without_conditions()
        if code == "NoSuchBucket":
            return BucketError(f"{server} has no bucket named {bucket}. Check the name, or create the bucket first.")
        if "redirect" in text.lower() or code == "AuthorizationHeaderMalformed":
            advice = "Set AWS_REGION to the bucket's own region."
        elif (status in ("401", "403") or "AccessDenied" in text) and not self._access.keys:
            advice = (
                "The request had no key. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. To use "
                f"the role of a cloud machine, set {INSTANCE_VARIABLE}=true."
            )
        elif isinstance(error, exceptions.GenericError) and (status or "5") >= "5" and "AccessDenied" not in text:
            problem = f"keeps failing with status {status}" if status else "does not answer"
            return BucketError(
                f"The server of the bucket {bucket}, {server}, {problem}. What was committed is safe. "
                "Check the address, its certificate and the network, and repeat the command."
            )
        else:
            advice = "Check the endpoint, and that the key is right, has not expired and has this permission."
        said = " ".join(filter(None, (status, code))) or type(error).__name__
        return BucketError(f"{server} did not let semlake {action} the bucket {bucket} ({said}). {advice}")

    def _without_conditions(self) -> BucketError:
        return BucketError(
            f"{self._access.server} does not honour conditional writes (If-None-Match and If-Match), so two commands "
            "could overwrite each other's results. semlake can read a lake there, but will not write one."
        )


client_for = cache(Client)
"""A process has one client for a bucket, which keeps its connections open."""


@cache
def _first_user() -> int:
    return os.getpid()


def _refuse_forked_process() -> None:
    """obstore's threads do not survive a fork, and a request would wait for them for ever."""
    if _first_user() != os.getpid():
        raise BucketError(
            "A forked process cannot use a bucket that its parent has used. Start the processes with "
            "multiprocessing.get_context('spawn')."
        )
