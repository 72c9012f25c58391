"""The job that patches states between the items of some groups, and what it measures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from semlake.analysis.stats.sampling import evenly_spaced
from semlake.extract.backends.chat import check_chat_template
from semlake.extract.backends.presentation import Encoded, Presentation
from semlake.extract.backends.protocol import Patch, Progress, Scoring
from semlake.extract.interventions.regions import align, region_places
from semlake.extract.paradigms.trials import Series
from semlake.flows.jobs.base import Inspected
from semlake.flows.jobs.directions import N_SWAPPED_LAYERS, Intervening
from semlake.flows.jobs.sweeps import SweepJob
from semlake.flows.study.paradigms.reading import AsProbabilities, Subject, summed_spellings
from semlake.flows.study.patches import PatchDesign
from semlake.flows.study.sizes import PATCHED_GROUPS_PER_SHARD
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import DEFAULT_CONDITION, PATCH_ARMS
from semlake.lake.sealed import Document, digest

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend

Case = tuple[str, str]
"""A case is the item whose prompt is shown, and the item whose measure is taken after it."""


class Patching(Intervening):
    """A patch takes its states from the model as it runs, so it needs none from the lake."""

    @property
    def design(self) -> PatchDesign:
        return self.study.patches[self.name]

    @cached_property
    def measure(self) -> "OptionLogOdds":
        return OptionLogOdds(self)

    @property
    def notes(self) -> Document:
        return {}

    def identity(self, *work: str) -> Document:
        settings, pairing = self.settings, self.design.pairing
        own = settings.model_dump(include={"kind", "layers", "measure", "factor", "within", "levels"}) | {
            "matched": pairing.matched,
            "groups": len(pairing.groups),
            "regions": self.design.regions,
            "listed": f"digest {digest([*pairing.groups.items()])[:16]}",
        }
        return {
            **self.study.texts_identity,
            "seed": self.study.settings.seed,
            **self.study.model_identity(self.model, "prompts"),
            **self.measure.identity,
            **{f"interventions.{self.name}.{name}": value for name, value in own.items()},
        }

    def layers(self, n_blocks: int) -> list[int]:
        if not (listed := self.settings.layers):
            return evenly_spaced(range(n_blocks + 1), N_SWAPPED_LAYERS)
        if listed[0] > n_blocks:
            raise SemlakeError(
                f"The intervention {self.name!r} needs layer {listed[0]} of {self.model.label}, whose last is "
                f"{n_blocks}."
            )
        return [layer for layer in listed if layer <= n_blocks]


class OptionLogOdds:
    """It measures the log-odds of one option against the others, after the prompt of a paradigm."""

    def __init__(self, source: Patching) -> None:
        self._design, self._model, study = source.design, source.model, source.study
        name = self._design.paradigm
        self._paradigm = study.settings.paradigms[name]
        series = Series(study.name, self._model.label, name, DEFAULT_CONDITION)
        self._subject = Subject(
            series, self._model, study.paradigm_items[name], self._paradigm.templates(DEFAULT_CONDITION)
        )

    @property
    def identity(self) -> Document:
        name = self._design.paradigm
        whole = self._paradigm.identity(name, "prompts") | self._paradigm.subject_identity(self._subject)
        return {f"{name}.{setting}": whole[f"{name}.{setting}"] for setting in ("prompt", "style", "options")}

    def check(self, model: Inspected) -> Iterator[str]:
        if self._paradigm.is_chat:
            way_out = f'Set style = "few_shot" for {self._design.paradigm}.'
            check_chat_template(self._model.label, model.tokenizer, self._model.system_prompt, False, way_out)
        return AsProbabilities(self._paradigm.reader.answer, self._paradigm.is_chat).check(
            self._subject, model.tokenizer
        )

    def encode(self, tokenizer: Any, items: Sequence[str]) -> list[Encoded]:
        shown = Presentation(self._paradigm.is_chat, self._model.system_prompt)
        return shown.encode(tokenizer, [self._design.prompts[item].text for item in items], trims_end=True)

    def read(
        self,
        backend: "LocalBackend",
        cases: Sequence[Case],
        patches: Sequence[Patch],
        layers: Sequence[int],
        progress: Progress,
    ) -> np.ndarray:
        """Returns [case, 1 + layer]: the measure without each case's patch, and then with it."""
        prompts = [self._design.prompts[shown].text for shown, _ in cases]
        trials = [self._design.trials[receiver] for _, receiver in cases]
        spellings, how = [trial.candidates or () for trial in trials], Scoring(self._paradigm.is_chat, exclusive=True)
        found = []
        for trial, scores in zip(
            trials, backend.score_patched(prompts, spellings, how, patches, layers, progress), strict=True
        ):
            options, summed = summed_spellings(trial.option_names or (), scores)
            place = options.index(self._design.option)
            found.append(summed[:, place] - np.logaddexp.reduce(np.delete(summed, place, axis=1), axis=1))
        return np.array(found)


@dataclass(frozen=True)
class PatchJob(SweepJob):
    """Its cues are the names of groups."""

    intervening: Patching

    kind, cues_per_shard = "patched_scores", PATCHED_GROUPS_PER_SHARD

    @classmethod
    def all_cues(cls, intervening: Intervening) -> Sequence[str]:
        return list(intervening.study.patches[intervening.name].pairing.groups)

    @property
    def size(self) -> int:
        design, n_layers = self.intervening.design, len(self.intervening.settings.layers) or N_SWAPPED_LAYERS
        n_receivers = sum(len(design.pairing.groups[group]) for group in self.cues)
        return n_receivers * len(PATCH_ARMS) * len(design.regions) * n_layers

    def check(self, model: Inspected) -> Iterator[str]:
        source = self.intervening
        yield from super().check(model)
        config, last_width = model.architecture.config, model.architecture.last_width
        if config.num_hidden_layers in source.layers(config.num_hidden_layers) and last_width != config.hidden_size:
            raise SemlakeError(
                f"The last layer of {self.model.label} is narrower than its others, so it cannot be patched with them. "
                f"List the layers below {config.num_hidden_layers} as interventions.{source.name}.layers."
            )
        yield from source.measure.check(model)
        if n_unpaired := source.design.pairing.n_unpaired:
            yield (
                f"The intervention {source.name!r} leaves out {n_unpaired:,} of the texts, since their group has no "
                f"item to pair them with that differs in `{source.settings.factor}`"
                f"{''.join(f' and agrees in `{name}`' for name in source.design.pairing.matched)}."
            )

    def rows(self, backend: "LocalBackend", layers: list[int], progress: Progress) -> Iterator[Document]:
        rows, cases, patches = self.patches(backend.model.tokenizer)
        values = self.intervening.measure.read(backend, cases, patches, layers, lambda n: progress(n / len(cases)))
        for row, case, of_partner in rows:
            ends = {"unchanged": values[case, 0], "of_partner": values[of_partner, 0]}
            for layer, value in zip(layers, values[case, 1:], strict=True):
                yield row | ends | {"layer": layer, "patched": None if row["reason"] else value}

    def patches(self, tokenizer: Any) -> tuple[list[tuple[Document, int, int]], list[Case], list[Patch]]:
        """Returns each row with the places of its own case and its partner's, and the cases with their patches."""
        design, measure = self.intervening.design, self.intervening.measure
        receivers = [(group, each) for group in self.cues for each in design.pairing.groups[group]]
        items = list({item: None for _, each in receivers for item in (each.item, each.other)})
        encoded = dict(zip(items, measure.encode(tokenizer, items), strict=True))
        places = {item: region_places(encoded[item], design.prompts[item].regions) for item in items}
        cases, patches, rows = list[Case](), list[Patch](), []
        for group, (item, level, *donors) in receivers:
            # The partner's prompt is read with the receiver's options, so that both ends are on one scale.
            of_partner = len(cases)
            cases.append((donors[0], item))
            patches.append(Patch(encoded[donors[0]].ids))
            for arm, donor in zip(PATCH_ARMS, donors, strict=True):
                for order, region in enumerate(design.regions):
                    aligned = align(places[item].get(region, ()), places[donor].get(region, ()))
                    key = {"item_group": group, "item": item, "direction": level, "arm": arm, "donor": donor}
                    how = {"n_tokens": len(aligned.places), "is_last_only": aligned.is_last_only}
                    row = key | how | {"region": region, "region_order": order, "reason": aligned.reason}
                    rows.append((row, len(cases), of_partner))
                    cases.append((item, item))
                    patches.append(Patch(encoded[item].ids, encoded[donor].ids, aligned.places))
        return rows, cases, patches
