"""The `Backend` protocol on a `LocalModel`."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from semlake.extract.backends.chat import space_before_answer, thought_marks
from semlake.extract.backends.hub import end_tokens, weights_digest
from semlake.extract.backends.local import scoring
from semlake.extract.backends.local.changes import MARK, Changer, mark_of_later_tokens, marked, n_unchanged
from semlake.extract.backends.local.decoding import Generated, decode
from semlake.extract.backends.local.devices import release_memory
from semlake.extract.backends.local.masked import fill_in
from semlake.extract.backends.local.model import LocalModel
from semlake.extract.backends.local.patching import Patched, score_by_layer
from semlake.extract.backends.local.paths import Runner
from semlake.extract.backends.local.scoring import Continuations
from semlake.extract.backends.local.vocabulary import PART_OF_A_CHARACTER, TokenVocabulary
from semlake.extract.backends.options import Ending, counted_once, spell_options
from semlake.extract.backends.presentation import Encoded, Presentation
from semlake.extract.backends.protocol import (
    Answer,
    Blank,
    Change,
    Decoding,
    ModelSpec,
    Patch,
    Progress,
    Request,
    Scoring,
    Tokens,
    ignore_progress,
)
from semlake.lake.errors import SemlakeError

Places = set[int] | None
"""The tokens of a prompt that its change is added to. None for the last, and those after it."""
Table = tuple[Sequence[int], np.ndarray]
"""The layer and the vector of each change."""
NO_CHANGES: Table = (), np.empty(0)
LEAST_LOG_PROBABILITY = float(np.log(np.finfo(np.float32).smallest_subnormal))
THOUGHT_SEED_BIT = 1 << 62
"""Turned in a trial's seed, so that its thoughts and its answer do not draw the same numbers."""


class LocalBackend:
    """The model has a thread of its own, so callers tokenise, judge and write while it works."""

    def __init__(
        self,
        model: LocalModel,
        ends: frozenset[int],
        system_prompt: str | None = None,
        weights: str = "",
        thinking: int = 0,
    ) -> None:
        self.model, self._system_prompt, self._weights, self._thinking = model, system_prompt, weights, thinking
        self.vocabulary = TokenVocabulary(model.tokenizer, model.config.vocab_size, ends)
        self.n_generated = self.n_forwarded = 0
        self._model_thread = ThreadPoolExecutor(1, "semlake-model")
        self._tokenizing = threading.Lock()

    @classmethod
    def load(cls, spec: ModelSpec) -> "LocalBackend":
        model = LocalModel.load(spec)
        weights = weights_digest(spec) if spec.random_seed is None else f"{spec.commit}, random seed {spec.random_seed}"
        return cls(model, end_tokens(spec, model.tokenizer), spec.system_prompt, weights, spec.thinking)

    @property
    def how_it_ran(self) -> dict[str, str]:
        path = "; ".join(sorted(self.model.paths.taken))
        return {"path": path, "device": self.model.device.type, "weights": self._weights}

    def generate(
        self, requests: Sequence[Request], decoding: Decoding, progress: Progress = ignore_progress
    ) -> list[Answer]:
        shown, prompts = self._presentation(decoding.chat), [request.prompt for request in requests]
        thoughts, endings = self._think(shown, requests, decoding, progress)
        with self._tokenizing:
            encoded = shown.encode(self.model.tokenizer, prompts, endings)
            has_choices = decoding.chat and not shown.thinks and any(request.choice for request in requests)
            space = space_before_answer(self.model.tokenizer, self._system_prompt) if has_choices else ""
        space *= bool(encoded) and not encoded[0].whole.endswith(" ")
        # Requests with equal prompts share their rows, so each must carry its own thoughts.
        requests = [
            replace(each, prompt=text.whole, choice=each.choice and replace(each.choice, lead=space + each.choice.lead))
            if shown.thinks or space
            else each
            for each, text in zip(requests, encoded, strict=True)
        ]
        answers = self._answer(encoded, requests, decoding, progress)
        return [replace(a, thoughts=t) for a, t in zip(answers, thoughts, strict=True)] if thoughts else answers

    def _think(
        self, shown: Presentation, requests: Sequence[Request], decoding: Decoding, progress: Progress
    ) -> tuple[list[str], list[str]]:
        """Returns each request's thoughts, alone and with the marks that end them. One that runs too long is cut."""
        if not shown.thinks:
            return [], []
        with self._tokenizing:
            encoded = shown.encode(self.model.tokenizer, [request.prompt for request in requests])
            marks = thought_marks(self.model.tokenizer)
        assert marks
        answers = self._answer(
            encoded,
            [Request(request.prompt, request.seed ^ THOUGHT_SEED_BIT) for request in requests],
            replace(decoding, max_new_tokens=self._thinking, stop=(marks.closing,)),
            lambda _: progress(0),
        )
        thoughts = [answer.text.rstrip(PART_OF_A_CHARACTER) for answer in answers]
        return thoughts, [thought + marks.after(thought) for thought in thoughts]

    def _answer(
        self, prompts: Sequence[Encoded], requests: Sequence[Request], decoding: Decoding, progress: Progress
    ) -> list[Answer]:
        places = [_places(prompt, request.change) for prompt, request in zip(prompts, requests, strict=True)]
        tokens, has_stopped = self.generate_ids([each.ids for each in prompts], requests, decoding, progress, places)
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
        places: Sequence[Places] = (),
    ) -> tuple[list[list[int]], np.ndarray]:
        """Returns each answer's ids with its end token, and whether it stopped before the limit."""
        prompts, table = _with_marks(prompts, [request.change for request in requests], places)
        # Sorted, prompts that begin alike fall into the same pass.
        order = sorted(range(len(prompts)), key=prompts.__getitem__)  # type: ignore[arg-type]
        tokens = np.empty((len(order), decoding.max_new_tokens), np.int64)
        has_stopped = np.empty(len(order), bool)

        def work(runner: Runner, rows: slice) -> None:
            trials = order[rows]
            batch = [prompts[trial] for trial in trials], [requests[trial] for trial in trials]
            with self._changer.using(*table):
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
        changes: Sequence[Change | None] = (),
    ) -> list[np.ndarray]:
        changes, shown = changes or [None] * len(prompts), self._presentation(how.chat)
        _, endings = self._think(shown, [Request(prompt, 0) for prompt in prompts], Decoding(how.chat, 0), progress)
        encoded, spelled, firsts = self._spell(shown, prompts, options, how.numbers, endings)
        marked_ids, table = _with_marks([each.ids for each in encoded], changes, list(map(_places, encoded, changes)))
        marks = np.array(list(map(mark_of_later_tokens, marked_ids, changes)))
        found = np.logaddexp.reduceat(self._score(marked_ids, spelled, progress, table, marks).sum(axis=1), firsts)
        return [each.astype(np.float32) for each in self._by_prompt(found, spelled.tokens[firsts], options, how)]

    def _by_prompt(
        self, found: np.ndarray, tokens: np.ndarray, options: Sequence[Sequence[str]], how: Scoring
    ) -> list[np.ndarray]:
        """Splits the log-probabilities [..., option] of all the prompts' options, which have these `tokens`."""
        ends = np.cumsum([len(each) for each in options])[:-1]
        split = np.split(found, ends, axis=-1)
        if not how.exclusive:
            return split
        by_prompt = zip(split, np.split(tokens, ends), strict=True)
        return [counted_once(own, ids.tolist(), self.vocabulary.ends_word) for own, ids in by_prompt]

    def swept_tokens(self, prompts: Sequence[str]) -> list[Tokens]:
        """Returns the tokens of each prompt as `sweep` reads it."""
        with self._tokenizing:
            return [
                each.ids for each in self._presentation(False).encode(self.model.tokenizer, prompts, trims_end=True)
            ]

    def sweep(
        self,
        prompts: Sequence[str],
        spans: Sequence[tuple[tuple[int, int], ...]] | None,
        words: Sequence[str],
        variants: Sequence[tuple[int, np.ndarray]],
        progress: Progress = ignore_progress,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores `words` after each plain-text prompt: unchanged, and then under each layer and vectors[prompt, dim].

        A vector is added to the tokens of its prompt's `spans`, or with None to the last token alone. Returns the
        log-probabilities [1 + variant, prompt, word], and how far the distribution of the next token moved, as the
        Kullback-Leibler divergence from the unchanged one: [1 + variant, prompt].
        """
        shown, spelled, _ = self._spell(self._presentation(False), prompts, [words] * len(prompts), False)
        places = map(_places_of_spans, shown, spans) if spans else ({len(each.ids) - 1} for each in shown)
        encoded = list(map(marked, (each.ids for each in shown), places, itertools.count(1)))
        tokens, layers = spelled.tokens, {layer for layer, _ in variants}
        found, divergences = np.empty((1 + len(variants), len(tokens))), np.zeros((1 + len(variants), len(prompts)))

        def work(runner: Runner, rows: slice) -> None:
            unchanged: list[torch.Tensor] = []

            def score(number: int) -> None:
                def see_first(used: np.ndarray, logits: torch.Tensor) -> None:
                    now = logits.float().log_softmax(-1).clamp(min=-1e4)
                    unchanged.extend([] if number else [now])
                    divergences[number, used] = (unchanged[0].exp() * (unchanged[0] - now)).sum(-1).cpu().numpy()

                batch = self.vocabulary, encoded, spelled.take(rows)
                found[number, rows] = scoring.score(runner, *batch, see_first=see_first).sum(axis=1)
                progress((rows.stop - rows.start) / len(words))

            with self._changer.recording(layers) as recording:
                score(0)
            for number, (layer, vectors) in enumerate(variants, start=1):
                with self._changer.using([layer] * len(prompts), vectors, recording):
                    score(number)

        self._run(encoded, len(tokens), tokens.shape[1], work, n_recorded=len(layers))
        return self._finite(found).reshape(-1, len(prompts), len(words)).astype(np.float32), divergences.clip(min=0)

    def score_patched(
        self,
        prompts: Sequence[str],
        options: Sequence[Sequence[str]],
        how: Scoring,
        patches: Sequence[Patch],
        layers: Sequence[int],
        progress: Progress = ignore_progress,
    ) -> list[np.ndarray]:
        """Returns [1 + layer, option] for each prompt: the log-probabilities without its patch, and then with it."""
        _, spelled, firsts = self._spell(self._presentation(how.chat), prompts, options, how.numbers)
        found = np.logaddexp.reduceat(self.patch(patches, spelled, layers, progress), firsts, axis=1)
        return self._by_prompt(found, spelled.tokens[firsts], options, how)

    def score_tokens_patched(
        self,
        spelled: Sequence[Sequence[tuple[Tokens, Ending | None]]],
        patches: Sequence[Patch],
        layers: Sequence[int],
        progress: Progress = ignore_progress,
    ) -> np.ndarray:
        """Returns [1 + layer, row] for all that is `spelled` after each patch: some tokens, and then any ending."""
        tokens, endings = zip(*itertools.chain(*spelled), strict=True)
        prompt_of = np.repeat(np.arange(len(patches)), list(map(len, spelled)))
        kinds = np.array([scoring.ANYTHING if each is None else each for each in endings])
        return self.patch(patches, Continuations(prompt_of, _padded(tokens), kinds), layers, progress)

    def patch(
        self,
        patches: Sequence[Patch],
        continuations: Continuations,
        layers: Sequence[int],
        progress: Progress = ignore_progress,
    ) -> np.ndarray:
        """Returns [1 + layer, row]: each continuation's log-probability, unchanged and with its prompt's patch."""
        patched, (prompt_of, tokens, _) = Patched.of(patches), continuations
        found, is_last = np.empty((1 + len(layers), len(tokens))), np.diff(prompt_of, append=-1) != 0

        def work(runner: Runner, rows: slice) -> None:
            batch = self.model.paths.layers, self.vocabulary, patched, continuations.take(rows)
            for number, scores in enumerate(score_by_layer(runner, *batch, layers)):
                found[number, rows] = scores
                progress(is_last[rows].sum() / len(found))

        prompts = list(filter(None, dict.fromkeys([*patched.plain, *patched.donors])))
        self._run(prompts, len(tokens), tokens.shape[1], work, len(layers), patched.first_place)
        return self._finite(found)

    def token_log_probabilities(
        self, texts: Sequence[Tokens], progress: Progress = ignore_progress, places: Sequence[range] = ()
    ) -> list[np.ndarray]:
        """Returns [place, 1 + ending] for each text: the log-probability of the token there, and of each `Ending`.

        By default the `places` are all after the first. The one after a text's last token may be among them, for its
        endings alone. `progress` is told shares of the work.
        """
        asked = list(zip(map(tuple, texts), places or [range(1, len(text)) for text in texts], strict=True))
        # Sorted, texts that begin alike fall into the same pass. Equal ones are read once, so they tie exactly.
        distinct = sorted(dict.fromkeys(asked), key=lambda each: each[0])
        texts, places = zip(*distinct, strict=True)
        firsts = np.cumsum([0, *map(len, places)])
        found, is_done = np.empty((firsts[-1], 1 + len(Ending))), np.zeros(firsts[-1], bool)

        def work(runner: Runner, rows: slice) -> None:
            for cells, scores in scoring.read(runner, self.vocabulary, texts[rows], places[rows]):
                cells = cells + firsts[rows.start]
                progress((~is_done[cells]).sum() / len(found))
                found[cells], is_done[cells] = scores, True

        read = [text[: own.stop - 1] for text, own in zip(texts, places, strict=True)]
        self._read(read, min(own.start for own in places) - 1, work)
        self._finite(found[:, 0])
        # An ending that float32 cannot tell from impossible is still not that.
        by_text = np.split(np.where(np.isneginf(found), LEAST_LOG_PROBABILITY, found), firsts[1:-1])
        return list(map(dict(zip(distinct, by_text, strict=True)).__getitem__, asked))

    def masked_log_probabilities(self, blanks: Sequence[Blank]) -> np.ndarray:
        found = np.empty(len(blanks))

        def work(_: Runner, rows: slice) -> None:
            found[rows] = fill_in(self.model.module, blanks[rows], self.model.tokens_per_pass)

        self._read([blank.ids for blank in blanks], 0, work)
        return self._finite(found)

    def _read(self, texts: Sequence[Tokens], prefix_limit: int, work: Callable[[Runner, slice], None]) -> None:
        """Nothing is kept from one pass to the next, so a batch may have any number of texts."""
        runner = partial(self.model.runner, texts, prefix_limit=prefix_limit, reads=True)
        in_batches = torch.inference_mode()(self.model.in_batches)
        self._model_thread.submit(in_batches, len(texts), runner, lambda _: 1, work).result()

    def _score(
        self,
        prompts: Sequence[Tokens],
        continuations: Continuations,
        progress: Progress,
        table: Table = NO_CHANGES,
        marks: np.ndarray | None = None,
    ) -> np.ndarray:
        prompt_of, tokens, _ = continuations
        found, is_last = np.empty((len(tokens), tokens.shape[1] + 1)), np.diff(prompt_of, append=-1) != 0

        def work(runner: Runner, rows: slice) -> None:
            with self._changer.using(*table):
                found[rows] = scoring.score(runner, self.vocabulary, prompts, continuations.take(rows), marks)
            progress(int(is_last[rows].sum()))

        self._run(prompts, len(tokens), tokens.shape[1], work)
        return self._finite(found)

    def _finite(self, found: np.ndarray) -> np.ndarray:
        if not np.isfinite(found).all():
            raise SemlakeError(f"The log-probabilities of {self.model.name} are not finite. Try dtype float32.")
        return found

    def close(self) -> None:
        self._model_thread.shutdown()
        del self.model
        release_memory()

    def _presentation(self, chat: bool) -> Presentation:
        return Presentation(chat, self._system_prompt, thinks=chat and bool(self._thinking))

    def _spell(
        self,
        shown: Presentation,
        prompts: Sequence[str],
        options: Sequence[Sequence[str]],
        numbers: bool,
        endings: Sequence[str] = (),
    ) -> tuple[list[Encoded], Continuations, np.ndarray]:
        """Returns the prompts, a row for each spelling of each of their options, and each option's first row."""
        with self._tokenizing:
            encoded, known, chosen = spell_options(self.model.tokenizer, shown, prompts, options, numbers, endings)
        sizes, every = np.array([len(each) for each in known]), list(itertools.chain(*known))
        n_rows = sizes[chosen]
        firsts = np.cumsum(n_rows) - n_rows
        rows = np.repeat((np.cumsum(sizes) - sizes)[chosen] - firsts, n_rows) + np.arange(n_rows.sum())
        prompt_of = np.repeat(np.arange(len(prompts)), [len(each) for each in options]).repeat(n_rows)
        tokens, kinds = _padded([each.tokens for each in every]), np.array([each.ending for each in every])
        return encoded, Continuations(prompt_of, tokens[rows], kinds[rows]), firsts

    @property
    def _changer(self) -> Changer:
        return self.model.paths.layers.changer

    def _run(
        self,
        prompts: Sequence[Tokens],
        n_rows: int,
        n_more_tokens: int,
        work: Callable[[Runner, slice], None],
        n_recorded: int = 0,
        first_patched: int | None = None,
    ) -> None:
        if not n_rows:
            return
        lengths = [len(prompt) for prompt in prompts]
        changed_from = [n_unchanged(prompt) for prompt in prompts if max(prompt) >= MARK]
        changed_from += [] if first_patched is None else [first_patched]
        limit = min([min(lengths) - 1, *changed_from])
        in_batches = torch.inference_mode()(self.model.in_batches)
        self._model_thread.submit(
            in_batches,
            n_rows,
            lambda: self.model.runner(
                prompts, prefix_limit=limit, n_more_tokens=n_more_tokens, changes=bool(changed_from)
            ),
            lambda runner: self.model.decoding_bytes(
                runner, max(lengths) - runner.prefix_length + n_more_tokens, n_recorded
            ),
            work,
        ).result()


def _places(prompt: Encoded, change: Change | None) -> Places:
    return _places_of_spans(prompt, change.spans) if change and change.spans else None


def _places_of_spans(prompt: Encoded, spans: Sequence[tuple[int, int]]) -> set[int]:
    if not (places := {place for span in spans for place in prompt.places(*span)}):
        word = prompt.text[slice(*spans[0])]
        raise SemlakeError(f"The tokens of {word!r} cannot be found in its prompt, to change their states.")
    return places


def _with_marks(
    prompts: Sequence[Tokens], changes: Sequence[Change | None], places: Sequence[Places]
) -> tuple[Sequence[Tokens], Table]:
    """Equal changes get one number, so that equal prompts under them are still computed once."""
    numbers: dict[tuple[int, bytes], int] = {}
    layers, vectors, prompts = list[int](), list[np.ndarray](), list(prompts)
    for row, change in enumerate(changes):
        if change:
            if (key := (change.layer, change.vector.tobytes())) not in numbers:
                numbers[key] = len(numbers) + 1
                layers.append(change.layer)
                vectors.append(change.vector)
            prompts[row] = marked(prompts[row], (places and places[row]) or {len(prompts[row]) - 1}, numbers[key])
    return prompts, (layers, np.array(vectors))


def _padded(sequences: Sequence[Tokens]) -> np.ndarray:
    padded = np.full((len(sequences), max(map(len, sequences))), -1)
    for row, ids in zip(padded, sequences, strict=True):
        row[: len(ids)] = ids
    return padded


def _before_stop(text: str, stop: tuple[str, ...]) -> str:
    return text[: min((text.index(end) for end in stop if end in text), default=len(text))]
