"""Jobs that try an intervention at each of its layers, for a block of cues or texts."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa

from semlake.analysis.report.wording import count, layer_set, listing
from semlake.extract.backends.protocol import Change, Decoding, Progress, Request
from semlake.extract.interventions.swap import arm_vectors, donors
from semlake.extract.paradigms.asking import cue_spans, render
from semlake.extract.paradigms.trials import Trial
from semlake.flows.jobs.base import Inspected, Job
from semlake.flows.jobs.directions import N_SWAPPED_LAYERS, STEERED_DEPTHS, Intervening
from semlake.flows.jobs.texts import EncodingJob, TextItems
from semlake.flows.prose import by_key, code, describes, quoted, settings_of
from semlake.flows.runtime import host
from semlake.flows.study.paradigms.choice import ScoredChoice
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import DEFAULT_CONDITION, MASKED, RAW
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend

LEAST_OTHER_CUES = 4
"""A swap needs these beside the directions of a subspace. A cue and its donor are left out of each fit."""


@dataclass(frozen=True)
class SweepJob(Job):
    model: ModelSettings
    intervening: Intervening
    block: int
    cues: tuple[str, ...]
    """They are words, the ids of texts, or the names of groups of texts."""

    kind, unit = "changed_scores", "prompts"
    cues_per_shard: ClassVar[int] = 4

    @classmethod
    @abstractmethod
    def all_cues(cls, intervening: Intervening) -> Sequence[str]: ...

    @classmethod
    def in_shards(cls, intervening: Intervening) -> Iterator["SweepJob"]:
        cues = tuple(cls.all_cues(intervening))
        for block, start in enumerate(range(0, len(cues), cls.cues_per_shard)):
            own = cues[start : start + cls.cues_per_shard]
            yield cls(intervening.study, intervening.model, intervening.name, intervening, block, own)

    @abstractmethod
    def rows(self, backend: "LocalBackend", layers: list[int], progress: Progress) -> Iterator[Document]:
        """`progress` is told shares of the job."""

    @property
    def key(self) -> dict[str, str]:
        return {**self.intervening.key, "shard": f"cues{self.block:04}"}

    @property
    def identity(self) -> Document:
        return self.intervening.identity("sweep")

    @property
    def size(self) -> int:
        """Before the model's depth is known, the default number of layers counts in full."""
        settings = self.intervening.settings
        if settings.kind == "swap":
            n_layers = len(settings.layers) or N_SWAPPED_LAYERS
            return len(self.cues) * len(settings.positions) * n_layers * len(settings.arms)
        return (
            len(self.cues)
            * len(settings.layers or STEERED_DEPTHS)
            * len(settings.strengths)
            * (1 + settings.permutations)
        )

    def check(self, model: Inspected) -> Iterator[str]:
        self.intervening.check(model)
        last = model.architecture.config.num_hidden_layers
        if beyond := [str(layer) for layer in self.intervening.settings.layers if layer > last]:
            yield (
                f"The last layer of {self.model.label} is {last}, so the intervention {self.part!r} leaves out these "
                f"of its layers: {', '.join(beyond)}."
            )

    def run(self, progress: Progress) -> None:
        source, spec = self.intervening, self.spec
        assert spec
        with host.local_model(spec) as backend:
            layers = source.layers(backend.model.config.num_hidden_layers)
            rows = [source.key | row for row in self.rows(backend, layers, lambda share: progress(share * self.size))]
            notes = backend.how_it_ran | {"cues": len(self.cues), "kind": source.settings.kind}
        table = pa.Table.from_pylist(rows, RAW[self.kind])
        identity = self.identity | source.stored_identity()
        self.study.store.write(self.kind, self.key, table, identity, **source.notes, **notes)


@dataclass(frozen=True)
class ScoringSweepJob(SweepJob):
    """It reads scored choice's prompt, whether or not the study runs that paradigm."""

    @property
    def template(self) -> str:
        return (self.study.settings.scored_choice or ScoredChoice()).wordings[DEFAULT_CONDITION].prompt

    @property
    def identity(self) -> Document:
        prompting = self.study.model_identity(self.model, "prompts")
        return super().identity | prompting | {"scored_choice.prompt": self.template}

    def check(self, model: Inspected) -> Iterator[str]:
        yield from super().check(model)
        self.intervening.check_prompt(model, self.template)

    def prompts(self, cues: Sequence[str]) -> tuple[list[str], list[Any]]:
        """Returns the prompts, and where the cue stands in each."""
        picks = (self.study.settings.scored_choice or ScoredChoice()).picks
        arguments = [(self.template, Trial(cue, 0), picks) for cue in cues]
        return [render(*each) for each in arguments], [cue_spans(*each) for each in arguments]


@dataclass(frozen=True)
class SwapJob(ScoringSweepJob):
    cues_per_shard = 32

    @classmethod
    def all_cues(cls, intervening: Intervening) -> Sequence[str]:
        """Returns those that are planned. A word that turns out to have no state gives its place to the next."""
        return cls._cues(intervening, donors(intervening.study.words, 0, intervening.study.settings.seed))

    @staticmethod
    def _cues(intervening: Intervening, ordered: Iterable[str]) -> list[str]:
        settings = intervening.settings
        cues, least = list(ordered)[: settings.n_cues], LEAST_OTHER_CUES + settings.rank * settings.has_subspaces
        if len(cues) < least:
            raise SemlakeError(
                f"The swap {intervening.name!r} has {len(cues)} cues, and its arms need at least {least}."
            )
        return cues

    def rows(self, backend: "LocalBackend", layers: list[int], progress: Progress) -> Iterator[Document]:
        source, settings, seed = self.intervening, self.intervening.settings, self.study.settings.seed
        every, words = self._cues(source, source.donors), list(source.donors)[: settings.n_words]
        if not (cues := every[self.block * self.cues_per_shard :][: len(self.cues)]):
            progress(1)
            return
        unchanged = backend.sweep(*self.prompts(every), words, [])[0][0] if settings.has_subspaces else None
        pairs = [(every.index(cue), every.index(source.donors[cue])) for cue in cues]
        prompts, spans = self.prompts(cues)
        for position in settings.positions:
            states = self._states(backend, position, layers, every)
            arms = (arm_vectors(own, pairs, settings.arms, unchanged, settings.rank, seed) for own in states)
            vectors = dict(zip(product(layers, settings.arms), chain(*arms), strict=True))
            # Where all cues have one state, as the last token has at layer 0, there is nothing to run.
            tried = [setting for setting, own in vectors.items() if own.any()]
            share = 1 / (len(settings.positions) * len(cues) * (1 + len(tried)))
            scores, kl = backend.sweep(
                prompts,
                spans if position == "cue" else None,
                words,
                [(layer, vectors[layer, arm]) for layer, arm in tried],
                lambda n, share=share: progress(n * share),  # type: ignore[misc]
            )
            keys: list[tuple[Document, int]] = [({"arm": "unchanged", "words": words}, 0)]
            keys *= position == settings.positions[0]
            numbers = {setting: number for number, setting in enumerate(tried, start=1)}
            keys += [
                ({"position": position, "layer": at, "arm": arm}, numbers.get((at, arm), 0)) for at, arm in vectors
            ]
            for (key, variant), (place, cue) in product(keys, enumerate(cues)):
                found = {"log_probabilities": scores[variant, place], "kl": kl[variant, place]}
                yield {**key, "cue": cue, "donor": source.donors[cue], **found}

    def _states(
        self, backend: "LocalBackend", position: str, layers: list[int], cues: Sequence[str]
    ) -> Iterable[np.ndarray]:
        """Returns [cue, dim] for each layer. No stored state is that of the scored prompt's last token."""
        from semlake.extract.states.pooling import Span, pool_states

        if position == "cue":
            return (self.intervening.states(layer, cues) for layer in layers)
        prompts = backend.swept_tokens(self.prompts(cues)[0])
        spans = [Span(ids, range(len(ids) - 1, len(ids)), row) for row, ids in enumerate(prompts)]
        return pool_states(backend.model, spans, len(cues), layers).swapaxes(0, 1)


@dataclass(frozen=True)
class SteerWordsJob(ScoringSweepJob):
    @classmethod
    def all_cues(cls, intervening: Intervening) -> Sequence[str]:
        return intervening.contrast.tested_words(intervening.settings.n_cues, intervening.settings.n_words)[0]

    def rows(self, backend: "LocalBackend", layers: list[int], progress: Progress) -> Iterator[Document]:
        source, settings = self.intervening, self.intervening.settings
        words = source.contrast.tested_words(settings.n_cues, settings.n_words)[1]
        # Each direction has its own copy of each cue, so that one pass tries them all.
        directions = {
            layer: source.directions(layer, settings.permutations).repeat(len(self.cues), 0) for layer in layers
        }
        cues, tried = (
            self.cues * (1 + settings.permutations),
            [(layer, each) for layer in layers for each in settings.strengths],
        )
        variants = [(layer, strength * directions[layer]) for layer, strength in tried]
        scores, kl = backend.sweep(
            *self.prompts(cues), words, variants, lambda n: progress(n / len(cues) / (1 + len(tried)))
        )
        for place, cue in enumerate(self.cues):
            yield {"arm": "unchanged", "cue": cue, "words": words, "log_probabilities": scores[0, place], "kl": 0}
        for (variant, place), divergence in np.ndenumerate(kl[1:]):
            (layer, strength), permutation = tried[variant], place // len(self.cues)
            key = {
                "arm": "steered",
                "layer": layer,
                "strength": strength,
                "permutation": permutation,
                "cue": cues[place],
            }
            yield {**key, "log_probabilities": scores[1 + variant, place], "kl": divergence}


@dataclass(frozen=True)
class SteerTextsJob(SweepJob):
    """It generates for held-out contents, with the placeholder in place of their instruction."""

    kind = "changed_texts"

    @classmethod
    def all_cues(cls, intervening: Intervening) -> Sequence[str]:
        contrast, texts = intervening.contrast, {row["item"]: row["text"] for row in intervening.texts.rows}
        outside = {texts[item]: item for item in contrast.held_out if contrast.classes[item] != contrast.toward}
        return list(outside.values())[: intervening.settings.n_cues]

    @cached_property
    def masked(self) -> TextItems:
        return TextItems(self.study, self.model, "generated" + MASKED)

    @property
    def identity(self) -> Document:
        return super().identity | self.masked.identity

    def rows(self, backend: "LocalBackend", layers: list[int], progress: Progress) -> Iterator[Document]:
        source, settings, model = self.intervening, self.intervening.settings, backend.model
        if not source.is_rehearsal:
            source.ready(EncodingJob(self.study, self.model, "generated"))  # the answers that the judge learns from
        encoded = dict(zip(self.masked.names, self.masked.encode(model.tokenizer, model.config)[0], strict=True))
        tried: list[tuple[Document, Change | None]] = [({"arm": "unchanged"}, None)]
        for layer in layers:
            for permutation, direction in enumerate(source.directions(layer, settings.permutations)):
                key = {"arm": "steered", "layer": layer, "permutation": permutation}
                tried += [(key | {"strength": each}, Change(layer, each * direction)) for each in settings.strengths]
        trials = [(item, *each) for item in self.cues for each in tried]
        prompts, requests = (
            [encoded[item].ids for item, *_ in trials],
            [Request(item, 0, change=change) for item, _, change in trials],
        )
        decoding = Decoding(chat=False, max_new_tokens=self.masked.window)
        answers, has_stopped = backend.generate_ids(prompts, requests, decoding, lambda n: progress(n / len(trials)))
        answers = [ids[:-1] if stopped else ids for ids, stopped in zip(answers, has_stopped, strict=True)]
        for (item, key, _), ids, text in zip(trials, answers, backend.vocabulary.decode(answers), strict=True):
            yield {**key, "item": item, "output": text, "output_ids": ids}


def intervention_jobs(intervening: Intervening) -> Iterator[Job]:
    settings = intervening.settings
    if settings.kind == "steer":
        yield intervening.direction_job
    if settings.strengths:
        kind: type[SweepJob] = (
            SwapJob if settings.kind == "swap" else SteerTextsJob if intervening.is_of_texts else SteerWordsJob
        )
        yield from kind.in_shards(intervening)


def where_tried(shards: list[Shard]) -> str:
    """Names each model with the layers that its shards hold."""
    layers = {model: set(own[0].read()["layer"].to_pylist()) - {None} for model, own in by_key(shards, "model").items()}
    return "; ".join(f"in {code(model)} at {layer_set(sorted(own))}" for model, own in layers.items())


def n_tried(shards: list[Shard], noun: str) -> str:
    return count(max(sum(each.notes.cues for each in own) for own in by_key(shards, "model").values()), noun)


_POSITIONS = {
    "cue": "At the cue's tokens, the states were the stored ones of the strategy {strategy}.",
    "last": "At the prompt's last token, the states were those of that token in the cue's prompt and in the donor's.",
}
_ARMS = {
    "donor": "the donor's state less the cue's",
    "random": "the difference between two other cues' states, scaled to the length of the donor's difference",
    "subspace": "the part of the donor's difference within the fitted subspace",
    "complement": "the part of the donor's difference outside the fitted subspace",
    "principal": "the part of the donor's difference within the first {rank} principal components of the other cues",
    "random_subspace": "the part of the donor's difference within {rank} random directions, scaled to the length of "
    "its part within the fitted subspace",
}


@describes("Interventions", "changed_scores", "changed_texts", place=1)
def describe_sweeps(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for name, own in by_key(shards, "intervention").items():
        settings, first = settings_of(study, f"interventions.{name}"), own[0]
        is_swap, words = first.notes.kind == "swap", first.read().to_pydict().get("words")
        tried = (
            f"The intervention {code(name)} was tried at one layer at a time, {where_tried(own)}. It added a vector to "
            "that layer's states, which the rest of the model then read."
        )
        if words:
            tried += (
                f" For each of {n_tried(own, 'cue')}, the log-probabilities of {count(len(words[0]), 'word')} were "
                f"read after the prompt {quoted(first.identity['scored_choice.prompt'])}, with and without the change."
            )
        else:
            tried += (
                f" For each of {n_tried(own, 'held-out text')}, the model answered greedily with the instruction "
                "hidden, with and without the change, which applied from the prompt's last token on."
            )
        yield f"{tried} {_swapped(settings) if is_swap else _steered(settings, bool(words))}"


def _swapped(settings: Document) -> str:
    arms = "; ".join(f"in {code(arm)}, {text}" for arm, text in _ARMS.items() if arm in settings["arms"])
    sentences = [
        "Each cue had another cue as its donor, drawn at random.",
        *(_POSITIONS[position] for position in settings["positions"]),
        *["The two positions were changed one at a time."] * (len(settings["positions"]) > 1),
        f"The vector depended on the arm: {arms}.",
    ]
    if "fitted subspace" in arms:
        sentences.append(
            "The fitted subspace had the {rank} directions from which a reduced-rank ridge regression, fitted without "
            "the cue and its donor, best predicted the same log-probabilities that were measured."
        )
    return " ".join(sentences).format(strategy=code(settings["strategy"]), rank=settings["rank"])


def _steered(settings: Document, is_of_words: bool) -> str:
    strengths = listing([f"{strength:g}" for strength in settings["strengths"]])
    permuted = count(settings["permutations"], "equally long direction")
    return (
        f"The vector was the direction times {strengths}."
        + " It was added at the cue's tokens. The cues were held-out words outside the class, and the scored words "
        "were held out too."
        * is_of_words
        + f" The same was done with {permuted} fitted to permuted labels." * bool(settings["permutations"])
    )
