"""The `Backend` protocol on a `LocalModel`."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from semlake.extract.backends.hub import end_tokens, weights_digest
from semlake.extract.backends.local import scoring
from semlake.extract.backends.local.decoding import Generated, decode
from semlake.extract.backends.local.devices import release_memory
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.paths import Runner
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import (
    Answer,
    Decoding,
    ModelSpec,
    Progress,
    Request,
    Scoring,
    Tokens,
    ignore_progress,
)
from semlake.extract.backends.tokenizer import encode_prompts, render_chat
from semlake.lake.errors import SemlakeError


class LocalBackend:
    """The model has a thread of its own, so callers tokenise, judge and write while it works."""

    def __init__(
        self, model: LocalModel, ends: frozenset[int], system_prompt: str | None = None, weights: str = ""
    ) -> None:
        self.model, self._system_prompt, self._weights = model, system_prompt, weights
        self.vocabulary = TokenVocabulary(model.tokenizer, model.config.vocab_size, ends)
        self.n_generated = self.n_forwarded = 0
        self._model_thread = ThreadPoolExecutor(1, "semlake-model")
        self._tokenizing = threading.Lock()

    @classmethod
    def load(cls, spec: ModelSpec) -> "LocalBackend":
        model = LocalModel.load(spec)
        return cls(model, end_tokens(spec, model.tokenizer), spec.system_prompt, weights_digest(spec))

    @property
    def how_it_ran(self) -> dict[str, str]:
        path = "; ".join(sorted(self.model.paths.taken))
        return {"path": path, "device": self.model.device.type, "weights": self._weights}

    def generate(
        self, requests: Sequence[Request], decoding: Decoding, progress: Progress = ignore_progress
    ) -> list[Answer]:
        prompts = self._encode([request.prompt for request in requests], decoding.chat)
        tokens, has_stopped = self.generate_ids(prompts, requests, decoding, progress)
        ends = self.vocabulary.ends(decoding.stop)
        texts = self.vocabulary.decode([ids[:-1] if ids[-1] in ends else ids for ids in tokens])
        return [
            Answer(_before_stop(text, decoding.stop), len(ids), "stop" if stopped else "length")
            for text, ids, stopped in zip(texts, tokens, has_stopped, strict=True)
        ]

    def generate_ids(
        self,
        prompts: Sequence[Tokens],
        requests: Sequence[Request],
        decoding: Decoding,
        progress: Progress = ignore_progress,
    ) -> tuple[list[list[int]], np.ndarray]:
        """Each answer's ids with its end token, and whether it stopped before the limit."""
        # Sorted, prompts that begin alike fall into the same pass.
        order = sorted(range(len(prompts)), key=prompts.__getitem__)  # type: ignore[arg-type]
        tokens = np.empty((len(order), decoding.max_new_tokens), np.int64)
        has_stopped = np.empty(len(order), bool)

        def work(runner: Runner, rows: slice) -> None:
            trials = order[rows]
            batch = [prompts[trial] for trial in trials], [requests[trial] for trial in trials]
            found: Generated = decode(runner, self.vocabulary, *batch, decoding, progress)
            tokens[trials], has_stopped[trials] = found.tokens, found.has_stopped
            self.n_generated += int((found.tokens[:, 1:] >= 0).sum())
            self.n_forwarded += found.n_forwarded
            progress(len(trials))

        self._run(prompts, len(order), decoding.max_new_tokens, work)
        lengths = (tokens >= 0).sum(axis=1).tolist()
        return [ids[:length] for ids, length in zip(tokens.tolist(), lengths, strict=True)], has_stopped

    def score(
        self,
        prompts: Sequence[str],
        options: Sequence[Sequence[str]],
        how: Scoring,
        progress: Progress = ignore_progress,
    ) -> list[np.ndarray]:
        encoded, lead = self._encode(prompts, how.chat), "" if how.chat else " "
        numbers = {option: number for number, option in enumerate(dict.fromkeys(itertools.chain(*options)))}
        with self._tokenizing:
            context = render_chat(self.model.tokenizer, prompts[:1], self._system_prompt)[0] if how.chat else prompts[0]
            spelled = _padded(self.vocabulary.continuations(context, [lead + option for option in numbers]))
        sizes = [len(each) for each in options]
        tokens = spelled[[numbers[option] for each in options for option in each]]
        endings = self.vocabulary.ends_number if how.numbers else self.vocabulary.ends_word
        found = self._score(encoded, np.repeat(np.arange(len(prompts)), sizes), tokens, endings, progress)
        return np.split(found.sum(axis=1).astype(np.float32), np.cumsum(sizes)[:-1])

    def token_log_probabilities(
        self, texts: Sequence[Tokens], progress: Progress = ignore_progress
    ) -> list[np.ndarray]:
        """Of each token after a text's first."""
        order = sorted(range(len(texts)), key=texts.__getitem__)  # type: ignore[arg-type]
        firsts, rest = [texts[row][:1] for row in order], _padded([texts[row][1:] for row in order])
        found = self._score(firsts, np.arange(len(texts)), rest, None, progress)[np.argsort(order)]
        return [row[: len(text) - 1] for row, text in zip(found, texts, strict=True)]

    def _score(
        self,
        prompts: Sequence[Tokens],
        prompt_of: np.ndarray,
        tokens: np.ndarray,
        endings: np.ndarray | None,
        progress: Progress,
    ) -> np.ndarray:
        found, is_last = np.empty((len(tokens), tokens.shape[1] + 1)), np.diff(prompt_of, append=-1) != 0

        def work(runner: Runner, rows: slice) -> None:
            found[rows] = scoring.score(runner, prompts, prompt_of[rows], tokens[rows], endings)
            progress(int(is_last[rows].sum()))

        self._run(prompts, len(tokens), tokens.shape[1], work)
        if not np.isfinite(found).all():
            raise SemlakeError(f"The log-probabilities of {self.model.name} are not finite. Try dtype float32.")
        return found

    def close(self) -> None:
        self._model_thread.shutdown()
        del self.model
        release_memory()

    def _encode(self, prompts: Sequence[str], chat: bool) -> list[list[int]]:
        with self._tokenizing:
            return encode_prompts(self.model.tokenizer, prompts, chat=chat, system_prompt=self._system_prompt)

    def _run(
        self,
        prompts: Sequence[Tokens],
        n_rows: int,
        n_more_tokens: int,
        work: Callable[[Runner, slice], None],
    ) -> None:
        if not n_rows:
            return
        lengths = [len(prompt) for prompt in prompts]
        in_batches = torch.inference_mode()(self.model.in_batches)
        self._model_thread.submit(
            in_batches,
            n_rows,
            lambda: self.model.runner(prompts, prefix_limit=min(lengths) - 1, n_more_tokens=n_more_tokens),
            lambda runner: self.model.decoding_bytes(runner, max(lengths) - runner.prefix_length + n_more_tokens),
            work,
        ).result()


def _padded(sequences: Sequence[Tokens]) -> np.ndarray:
    padded = np.full((len(sequences), max(map(len, sequences))), -1)
    for row, ids in zip(padded, sequences, strict=True):
        row[: len(ids)] = ids
    return padded


def _before_stop(text: str, stop: tuple[str, ...]) -> str:
    return text[: min((text.index(end) for end in stop if end in text), default=len(text))]
