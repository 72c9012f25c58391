"""A model behind an OpenAI-compatible server."""

import json
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from semlake.extract.backends import replies
from semlake.extract.backends.grammar import choice_grammar, obeys
from semlake.extract.backends.http_server import Filtered, Server, Unsupported
from semlake.extract.backends.keys import Address
from semlake.extract.backends.protocol import (
    Answer,
    Change,
    Choice,
    Decoding,
    ModelSpec,
    Needs,
    Progress,
    Request,
    Scoring,
    ignore_progress,
    plain_opening,
)
from semlake.lake.errors import SemlakeError

log = logging.getLogger(__name__)

# llama.cpp keeps 32 bits of a seed, and takes the highest value to mean a random one.
SEED_RANGE = 2**31

# Each of these switches off a default that some server would add to the study's settings.
NEUTRAL_FIELDS: dict[str, Any] = {
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    # vLLM takes these four from the model's generation config. Anthropic refuses `top_p` beside a temperature.
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    # llama.cpp has many more samplers, and would cut to top-p before it applies the temperature.
    "samplers": ["temperature", "top_p"],
    "mirostat": 0,
    "dynatemp_range": 0.0,
    # With its prompt cache, llama.cpp's answer to a seed depends on the requests before it.
    "cache_prompt": False,
}
NEUTRAL_CHAT_FIELDS: dict[str, Any] = {
    "chat_template_kwargs": {"enable_thinking": False},
    "reasoning_format": "deepseek",  # llama.cpp then keeps thoughts out of the answer, where "none" leaves them in
    "reasoning_effort": "none",  # Ollama thinks unless it is told this
}
SECONDS_FOR_THOSE_IN_FLIGHT = 10
Keep = Callable[[int, Answer], None]
"""It is told each answer as it comes, with its request's place."""

# So many answers are likely that samples of them are never all equal.
PROBE_PROMPT = "Make up a long list of unrelated words, in no order. Here are some to begin with: otter,"
PROBE_TOKENS = 24
PROBE_SEEDS = range(1, 5)
# A model that thinks first has most likely finished by this limit, and any other stops after a word.
SHORT_PROMPT, TOKENS_FOR_A_THOUGHT = "Say hello, and nothing else.", 512
# The prompt does not show these, so only a constraint can bring them out.
PROBE_CHOICE = Choice(options=("elm", "fig"), picks=2, lead="so: ")


def check_needs(spec: ModelSpec, needs: Needs) -> None:
    """Raises for what can be known with no request."""
    if needs.scores:
        raise _no_scores(spec)
    if spec.concurrency < 1:
        raise SemlakeError(f"The `concurrency` of {spec.id} must be at least 1.")
    Address.of(spec.base_url)


@dataclass(frozen=True)
class Dialect:
    """These are the fields that one endpoint takes."""

    limit: str = "max_tokens"
    seeded: bool = False
    stops: bool = False
    neutral: dict[str, Any] = field(default_factory=dict)
    constraint: str | None = None
    is_routed: bool = False


class HttpBackend:
    """Finds out what the server can do, and refuses a study that needs more."""

    how_it_ran: dict[str, str] = {}

    def __init__(self, spec: ModelSpec, needs: Needs) -> None:
        check_needs(spec, needs)
        self._spec = spec
        self._server = Server(spec)
        self._dialects: dict[bool, Dialect] = {}
        self._model: str | None = None
        self._provider: str | None = None
        self._naming = threading.Lock()
        try:
            for chat in [True] * needs.chat + [False] * needs.plain_text:
                dialect = self._find_route(self._find_dialect(chat), chat)
                self._check_settings(dialect, chat, needs)
                self._check_temperature(dialect, chat, needs.sampling)
                self._dialects[chat] = self._find_constraint(dialect, chat) if needs.constraint else dialect
        except BaseException:
            self.close()
            raise
        self._needs = needs

    def expect_model(self, name: str | None, provider: str | None = None) -> None:
        """Holds the server to the model, and a router to the provider, that earlier answers came from.

        For either that is None, the first one that the server named still holds.
        """
        with self._naming:
            self._model, self._provider = name or self._model, provider or self._provider

    def generate(
        self,
        requests: Sequence[Request],
        decoding: Decoding,
        progress: Progress = ignore_progress,
        keep: Keep | None = None,
    ) -> list[Answer]:
        if (
            decoding.chat not in self._dialects
            or (decoding.temperature > 0 and not self._needs.sampling)
            or (any(request.choice for request in requests) and not self._needs.constraint)
        ):
            raise ValueError(f"The server was only checked for {self._needs}.")
        return self._ask(self._dialects[decoding.chat], requests, decoding, progress, keep)

    def score(
        self,
        prompts: Sequence[str],
        options: Sequence[Sequence[str]],
        how: Scoring,
        progress: Progress = ignore_progress,
        changes: Sequence[Change | None] = (),
    ) -> list[np.ndarray]:
        raise _no_scores(self._spec)

    def close(self) -> None:
        self._server.close()

    def _ask(
        self,
        dialect: Dialect,
        requests: Sequence[Request],
        decoding: Decoding,
        progress: Progress = ignore_progress,
        keep: Keep | None = None,
    ) -> list[Answer]:
        """Only a window of requests is ever handed over, so a failure leaves the rest unsent."""
        path = "/chat/completions" if decoding.chat else "/completions"
        unsent = enumerate(requests)
        pending: dict[Future[Any], int] = {}
        answers: dict[int, Answer] = {}

        def take(future: Future[Any]) -> None:
            index = pending.pop(future)
            try:
                answers[index] = self._read(future.result(), requests[index], decoding)
            except Filtered:
                answers[index] = Answer("", None, "content_filter", replies.served({}))
            if keep:
                keep(index, answers[index])

        try:
            while len(answers) < len(requests):
                for index, request in islice(unsent, self._spec.concurrency - len(pending)):
                    pending[self._server.post(path, self._body(dialect, request, decoding))] = index
                done, _ = wait(pending, return_when=FIRST_COMPLETED)
                for future in done:
                    take(future)
                progress(len(done))
        except Exception:
            # Those that are under way will be paid for too.
            for future in wait(pending, SECONDS_FOR_THOSE_IN_FLIGHT).done if keep else ():
                with suppress(Exception):
                    take(future)
            raise
        finally:
            for future in pending:
                future.cancel()
        return [answers[index] for index in range(len(requests))]

    def _body(self, dialect: Dialect, request: Request, decoding: Decoding) -> dict[str, Any]:
        body = {
            "model": self._spec.id,
            "temperature": decoding.temperature,
            dialect.limit: decoding.max_new_tokens,
            **dialect.neutral,
            **({"top_p": decoding.top_p} if decoding.top_p < 1 else {}),
            **json.loads(self._spec.extra_fields),
        }
        if dialect.is_routed and "order" not in (wishes := body.get("provider", {})):
            body["provider"] = {"only": [self._provider], **wishes}
        if decoding.chat:
            turns = [("system", self._spec.system_prompt)] if self._spec.system_prompt else []
            turns.append(("user", request.prompt))
            body["messages"] = [{"role": role, "content": content} for role, content in turns]
        else:
            body["prompt"] = plain_opening(self._spec.system_prompt) + request.prompt
        if dialect.seeded:
            body["seed"] = request.seed % SEED_RANGE
        if request.choice and dialect.constraint:
            grammar = choice_grammar(request.choice)
            body[dialect.constraint] = grammar if dialect.constraint == "grammar" else {"grammar": grammar}
        elif decoding.stop and dialect.stops:
            body["stop"] = list(decoding.stop[:4])  # OpenAI's most. `_cut_at_stop` sees to the rest.
        return body

    def _read(self, reply: Any, request: Request, decoding: Decoding) -> Answer:
        match reply:
            case {"choices": [{"finish_reason": said} as choice]}:
                reason = replies.finish_reason(said)
            case _:
                raise self._server.error("sent a reply that is not a completion", str(reply))
        match choice:
            case _ if reason is None:
                raise self._server.error("ended a generation early", f"finish_reason {said!r}")
            case {"message": {"content": str(text)} | {"refusal": str(text)}} if decoding.chat:
                pass
            case {"text": str(text)} if not decoding.chat:
                pass
            case _ if reason == "content_filter":
                text = ""
            case {"message": dict(message)} if not message.get("content") and (
                reason == "length" or replies.thought_apart(reply)
            ):
                text = ""  # it spent its tokens on thinking
            case _:
                raise self._server.error("sent a reply that is not a completion", str(reply))
        match reply:
            case {"usage": {"completion_tokens": int(n_tokens)}}:
                answer = Answer(text, n_tokens, reason, replies.served(reply))
            case _:
                answer = Answer(text, None, reason, replies.served(reply))
        answer = replies.storable(answer)
        if self._server.shows_key(" ".join([text, *(answer.served or {}).values()])):
            raise self._server.error("put the API key in an answer")
        self._hold_to_one_model(answer.served or {})
        if request.choice and reason != "content_filter" and not obeys(answer, request.choice):
            raise Unsupported(*self._server.error("did not honour a constraint", text).args)
        return answer if request.choice else _cut_at_stop(answer, decoding.stop)

    def _hold_to_one_model(self, served: dict[str, str]) -> None:
        with self._naming:
            self._model = self._model or served.get("server_model")
            self._provider = self._provider or served.get("provider")
            if (named := served.get("server_model", self._model)) != self._model:
                raise self._server.error(
                    f"now answers with another model, {named!r}, and the earlier answers came from {self._model!r}. "
                    "Serve that one again, or give the new one a `label` of its own"
                )

    def _find_route(self, dialect: Dialect, chat: bool) -> Dialect:
        """OpenRouter spreads requests over providers, whose copies of a model differ, unless it is told one."""
        if self._provider:
            with suppress(Unsupported):
                routed = replace(dialect, is_routed=True)
                self._ask(routed, [Request(PROBE_PROMPT, seed=1)], Decoding(chat, PROBE_TOKENS))
                return routed
        return dialect

    def _find_dialect(self, chat: bool) -> Dialect:
        """Open servers ignore the fields that they do not know, and OpenAI rejects them."""
        neutral = NEUTRAL_FIELDS | (NEUTRAL_CHAT_FIELDS if chat else {})
        decoding = Decoding(chat, max_new_tokens=PROBE_TOKENS, stop=("\n\n\n",))
        probe = [Request(PROBE_PROMPT, seed=SEED_RANGE - 1)]

        def takes(dialect: Dialect) -> bool:
            try:
                self._ask(dialect, probe, decoding)
            except Unsupported:
                return False
            return True

        everything = Dialect(seeded=True, stops=True, neutral=neutral)
        if takes(everything):
            return everything
        dialect = Dialect()
        if not takes(dialect):
            dialect = Dialect(limit="max_completion_tokens" if chat else "max_tokens")
            self._ask(dialect, probe, decoding)  # The least that could work: its error is the user's.
        return replace(
            dialect,
            seeded=takes(replace(dialect, seeded=True)),
            stops=takes(replace(dialect, stops=True)),
            neutral={name: value for name, value in neutral.items() if takes(replace(dialect, neutral={name: value}))},
        )

    def _check_settings(self, dialect: Dialect, chat: bool, needs: Needs) -> None:
        """Raises for what would fail, or give no true answers, only once the study's own requests are sent."""
        probe = [Request(PROBE_PROMPT, seed=1)]
        (answer,) = self._ask(dialect, probe, Decoding(chat, PROBE_TOKENS))
        if answer.finish_reason == "content_filter":
            raise self._server.error("says that its filter refuses even a harmless prompt. Check the account")
        if self._thinks(dialect, chat, answer):
            raise self._server.error(
                "spends its tokens on thinking before it answers. Switch that off with the model's "
                "`extra_fields`, as the provider documents it, or use a model that answers at once",
                answer.text,
            )
        if not chat and (answer.served or {}).get("fingerprint") == "fp_ollama":
            raise self._server.error('is Ollama, which puts plain text in a chat template too. Set style = "chat"')
        trials = {
            f"takes no limit as low as {needs.fewest_tokens} tokens. Raise `max_new_tokens`": needs.fewest_tokens
            and Decoding(chat, min(needs.fewest_tokens, PROBE_TOKENS)),
            "takes no `top_p` beside a temperature. Set `top_p` and `retry_top_p` to 1": needs.top_p < 1
            and Decoding(chat, PROBE_TOKENS, 1, needs.top_p),
        }
        for problem, decoding in trials.items():
            try:
                if decoding:
                    self._ask(dialect, probe, decoding)
            except Unsupported as error:
                raise self._server.error(problem, str(error).partition("It said: ")[2]) from None

    def _thinks(self, dialect: Dialect, chat: bool, probed: Answer) -> bool:
        is_empty, is_cut = not probed.text.strip(), probed.finish_reason == "length"
        if (is_empty and is_cut) or replies.holds_thoughts(probed.text):
            return True
        if chat and (is_empty or is_cut):
            # Where the chat template opens the thought, only its end shows what it was.
            request, decoding = Request(SHORT_PROMPT, seed=1), Decoding(chat, TOKENS_FOR_A_THOUGHT)
            with suppress(Unsupported, Filtered):
                reply = self._server.post("/chat/completions", self._body(dialect, request, decoding)).result()
                return replies.thought_apart(reply) or replies.holds_thoughts(self._read(reply, request, decoding).text)
        return False

    def _check_temperature(self, dialect: Dialect, chat: bool, sampling: bool) -> None:
        def texts(temperature: float, seeds: Iterable[int]) -> list[str]:
            # One at a time, because a server's arithmetic may change with its batch.
            decoding = Decoding(chat, PROBE_TOKENS, temperature)
            return [self._ask(dialect, [Request(PROBE_PROMPT, seed)], decoding)[0].text for seed in seeds]

        # Large services are not quite repeatable, so only answers that all differ show sampling.
        if len(set(texts(0.0, PROBE_SEEDS))) == len(PROBE_SEEDS):
            raise self._server.error("samples even at temperature 0. Use a server that honours `temperature`")
        if not sampling:
            return
        samples = texts(1.0, PROBE_SEEDS)
        if not any(samples):
            raise self._server.error("gives only empty answers. See its log")
        if len(set(samples)) == 1:
            raise self._server.error(
                f"does not sample: {len(samples)} seeds at temperature 1 gave one text, so every run "
                "would be the same. Use a server that samples, or another back end",
                repr(samples[0]),
            )
        if texts(1.0, PROBE_SEEDS[:1]) != samples[:1]:
            _warn_of_seeds(self._spec)

    def _find_constraint(self, dialect: Dialect, chat: bool) -> Dialect:
        probe = [Request(PROBE_PROMPT, seed=1, choice=PROBE_CHOICE)]
        for name in ("structured_outputs", "grammar"):  # vLLM's and llama.cpp's
            candidate = replace(dialect, constraint=name)
            try:
                (answer,) = self._ask(candidate, probe, Decoding(chat, PROBE_TOKENS))
            except Unsupported:
                continue
            if answer.finish_reason == "stop":
                return candidate
        raise self._server.error(
            "cannot constrain an answer: it honours neither `structured_outputs` nor `grammar`. "
            "Turn constrained decoding off, or serve the model with vLLM or llama.cpp"
        )


@cache
def _warn_of_seeds(spec: ModelSpec) -> None:
    """Warns once, though a server is checked both before a run and when its turn comes."""
    log.warning("The server of %s does not repeat a seed: a new run will differ.", spec.id)


def _cut_at_stop(answer: Answer, stop: Sequence[str]) -> Answer:
    """A server may go past a stop string. How many tokens came before it is then unknown."""
    ends = [answer.text.index(text) for text in stop if text in answer.text]
    return Answer(answer.text[: min(ends)], None, "stop", answer.served) if ends else answer


def _no_scores(spec: ModelSpec) -> SemlakeError:
    return SemlakeError(
        f"Scored choice needs every word's probability, which the server of {spec.id} does not give. "
        "Leave that paradigm out, or run the model with the transformers back end."
    )
