"""The connection to an OpenAI-compatible server: retries, plain errors, and a key that never leaves it."""

import asyncio
import logging
import os
import re
import threading
from concurrent.futures import Future
from typing import Any

from semlake.extract.backends.protocol import ModelSpec
from semlake.lake.errors import SemlakeError

# Shorter keys are placeholders such as "EMPTY", which a model may well say.
SHORTEST_SECRET = 12


class Unsupported(SemlakeError):
    """The server rejected or ignored part of a request."""


class Server:
    """Requests run on an event loop of its own, where one can be cancelled in flight or between retries."""

    def __init__(self, spec: ModelSpec) -> None:
        import openai

        self._spec = spec
        self._key = os.environ.get(spec.api_key_env, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise SemlakeError(f"The key in {spec.api_key_env} has a character that no key has. Set it anew.")
        # Below this level they log every request, with whatever the server put in its headers.
        for name in ("openai", "httpx", "httpcore", "httpx2", "httpcore2"):
            logging.getLogger(name).setLevel(logging.WARNING)
        self._client = openai.AsyncOpenAI(
            base_url=spec.base_url,
            api_key=self._key or "none",  # With no key at all, the client would take OPENAI_API_KEY.
            timeout=spec.timeout,
            max_retries=spec.max_retries,
            http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False),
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
        quote = f" It said: {' '.join(words)[:300]}" if words else ""
        return SemlakeError(f"The server of {self._spec.id} at {self._spec.base_url} {problem}.{quote}")

    async def _post(self, path: str, body: dict[str, Any]) -> Any:
        import openai

        tries = f"in {self._spec.max_retries + 1} tries"
        try:
            async with self._slots:
                return await self._client.post(path, body=body, cast_to=object)
        except openai.APITimeoutError:
            failure = self.error(f"gave no reply {tries}. Raise `timeout`, or lower `concurrency`")
        except openai.APIConnectionError:
            failure = self.error(f"could not be reached {tries}. Check `base_url`, and that it is running")
        except openai.APIStatusError as error:
            failure = self._status_error(path, error.status_code, error.body)
        except (openai.OpenAIError, ValueError):
            failure = self.error("sent a reply that is not a completion")
        # Raised out here, it has no context: the client's errors hold the request, and so the key.
        raise failure

    def _status_error(self, path: str, status: int, body: Any) -> SemlakeError:
        said = str(body.get("message", body) if isinstance(body, dict) else body or "")
        if status in (401, 403):
            fix = "Check the key in" if self._key else "Put its key in"
            return self.error(f"denied access (HTTP {status}). {fix} the environment variable {self._spec.api_key_env}")
        if status in (400, 422):
            return Unsupported(*self.error(f"rejected a request (HTTP {status})", said).args)
        if status in (404, 405) or status < 400:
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
        await self._client.close()
