"""The connection to an OpenAI-compatible server: retries, plain errors, and a key that never leaves it."""

import asyncio
import json
import logging
import random
import re
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import httpx

from semlake.extract.backends.keys import Address, account_headers, key_variable, read_key
from semlake.extract.backends.protocol import ModelSpec, ServerError
from semlake.extract.backends.replies import FILTERED, whole_characters
from semlake.lake.errors import SemlakeError

# Shorter keys are placeholders such as "EMPTY", which a model may well say.
SHORTEST_SECRET = 12
FIRST_WAIT_SECONDS, FIRST_QUOTA_WAIT_SECONDS, LONGEST_WAIT_SECONDS = 0.5, 2, 60
"""Each wait doubles, so six retries outlast a quota that is counted by the minute."""


class Unsupported(ServerError):
    """The server rejected or ignored part of a request."""


class Filtered(SemlakeError):
    """The server's content filter refused one prompt."""


class _Failure(NamedTuple):
    error: SemlakeError
    wait: float | None = None
    """It is the seconds before the first retry, or None if another try is pointless."""
    is_exact: bool = False
    """It is true if the server named that wait."""


class Server:
    """Requests run on an event loop of its own, where one can be cancelled in flight or between retries."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._key, address = spec, read_key(spec.base_url), Address.of(spec.base_url)
        # Below this level they log every request, with whatever the server put in its headers.
        for name in ("httpx", "httpcore"):
            logging.getLogger(name).setLevel(logging.WARNING)
        # OpenAI's own client would add headers from the environment, whichever server they were meant for.
        self._client = httpx.AsyncClient(
            base_url=spec.base_url or "",
            headers={"Authorization": f"Bearer {self._key or 'none'}", **account_headers(spec.base_url)},
            timeout=spec.timeout,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=spec.concurrency),
            follow_redirects=False,
            trust_env=address.scheme == "https" or not address.is_local,  # a proxy would see the key in the clear
        )
        self._slots = asyncio.Semaphore(spec.concurrency)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="semlake-http", daemon=True)
        self._thread.start()

    def post(self, path: str, body: dict[str, Any]) -> Future[Any]:
        if self._loop.is_closed():
            raise ValueError("The back end is closed.")
        return asyncio.run_coroutine_threadsafe(self._post(path, body), self._loop)

    def close(self) -> None:
        if self._loop.is_closed():
            return
        asyncio.run_coroutine_threadsafe(self._hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def shows_key(self, text: str) -> bool:
        return len(self._key) >= SHORTEST_SECRET and self._key in text

    def error(self, problem: str, said: str = "") -> SemlakeError:
        """What the server `said` is quoted without any word that holds even a piece of the key."""
        size = min(len(self._key), 6)
        pieces = {self._key[start : start + size] for start in range(len(self._key) - size + 1)} - {""}
        words = ["[key]" if any(piece in word for piece in pieces) else word for word in re.findall(r"\S+", said)]
        quote = f" It said: {whole_characters(' '.join(words))[:300]}" if words else ""
        return ServerError(f"The server of {self._spec.id} at {self._spec.base_url} {problem}.{quote}")

    async def _post(self, path: str, body: dict[str, Any]) -> Any:
        async with self._slots:
            n_retries = 0
            while isinstance(found := await self._try(path, body), _Failure):
                if found.wait is None or n_retries == self._spec.max_retries:
                    # Raised out here, it has no context: the client's errors hold the request, and so the key.
                    raise found.error
                wait = found.wait * (1 if found.is_exact else 2**n_retries * random.uniform(1, 1.25))
                await asyncio.sleep(min(wait, LONGEST_WAIT_SECONDS))
                n_retries += 1
            return found

    async def _try(self, path: str, body: dict[str, Any]) -> Any:
        tries = f"in {self._spec.max_retries + 1} tries"
        try:
            response = await self._client.post(path, json=body)
        except httpx.TimeoutException:
            return _Failure(
                self.error(f"gave no reply {tries}. Raise `timeout`, or lower `concurrency`"), FIRST_WAIT_SECONDS
            )
        except (httpx.HTTPError, OSError):
            problem = f"could not be reached {tries}. Check `base_url`, and that it is running"
            return _Failure(self.error(problem), FIRST_WAIT_SECONDS)
        reply = response.content.decode("utf-8-sig", "replace")  # the token limit may fall inside a character
        with suppress(ValueError):
            reply = json.loads(reply, strict=False)
        if not response.is_success:
            return self._failure(path, response.status_code, reply, response.headers)
        match reply:
            case {"error": dict(said)} | {"choices": [{"error": dict(said)}]}:
                code = said.get("code")
                status = code if isinstance(code, int) else 400 if FILTERED.search(str(code)) else 502
                return self._failure(path, status, said, {})
            case {"choices": [{"finish_reason": "error"}]}:
                return self._failure(path, 502, "the generation failed", {})
        return reply

    def _failure(self, path: str, status: int, body: Any, headers: Mapping[str, str]) -> _Failure:
        if status in (400, 403, 422, 451) and FILTERED.search(str(body)):
            return _Failure(Filtered())
        if status == 402 or "insufficient_quota" in str(body):
            return _Failure(self.error("says that the account has no credit left. Add some, then run again"))
        error = self._status_error(path, status, body)
        if status not in (408, 409, 429) and status < 500:
            return _Failure(error)
        for name, unit in {"retry-after-ms": 0.001, "retry-after": 1}.items():
            with suppress(KeyError, ValueError):
                return _Failure(error, float(headers[name]) * unit, is_exact=True)
        return _Failure(error, FIRST_QUOTA_WAIT_SECONDS if status == 429 else FIRST_WAIT_SECONDS)

    def _status_error(self, path: str, status: int, body: Any) -> SemlakeError:
        match body:
            case {"error": {"message": str(said)}} | {"error": str(said)} | {"message": str(said)}:
                pass
            case _:
                said = str(body or "")
        if status in (401, 403):
            fix = "Check the key in" if self._key else "Put its key in"
            variable = key_variable(self._spec.base_url)
            return self.error(f"denied access (HTTP {status}). {fix} the environment variable {variable}", said)
        if status in (400, 422):
            return Unsupported(*self.error(f"rejected a request (HTTP {status})", said).args)
        if status < 400:
            return self.error(
                f"sent a redirect (HTTP {status}), which is never followed. Put the new address in `base_url`"
            )
        if status in (404, 405):
            return self.error(
                f"does not serve this model at {path} (HTTP {status}). Check `id`, that `base_url` "
                "ends in /v1, and that the server takes the study's kind of prompt, chat or plain text",
                said,
            )
        fix = "Lower `concurrency` or raise `max_retries`" if status == 429 else "See its log"
        return self.error(f"failed a request (HTTP {status}). {fix}, then run again", said)

    async def _hang_up(self) -> None:
        requests = asyncio.all_tasks() - {asyncio.current_task()}
        for request in requests:
            request.cancel()
        await asyncio.gather(*requests, return_exceptions=True)
        await self._client.aclose()
