"""The job that patches states between the items of some groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from semlake.analysis.stats.sampling import evenly_spaced
from semlake.extract.backends.protocol import ModelSpec, Patch, Progress
from semlake.extract.interventions.regions import align
from semlake.flows.jobs.base import Inspected
from semlake.flows.jobs.directions import N_SWAPPED_LAYERS, Intervening
from semlake.flows.jobs.patch_measures import Case, Measure, OptionLogOdds, RegionSurprisal
from semlake.flows.jobs.sweeps import SweepJob, n_tried, where_tried
from semlake.flows.prose import by_key, code, codes, describes, settings_of
from semlake.flows.study.patches import MeasuredRegion, PatchDesign
from semlake.flows.study.sizes import PATCHED_GROUPS_PER_SHARD
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import PATCH_ARMS
from semlake.lake.sealed import Document, digest
from semlake.lake.shards import Shard

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend


class Patching(Intervening):
    """A patch takes its states from the model as it runs, so it needs none from the lake."""

    @property
    def design(self) -> PatchDesign:
        return self.study.patches[self.name]

    @cached_property
    def measure(self) -> Measure:
        measured = self.design.measured
        return (
            RegionSurprisal(self, measured) if isinstance(measured, MeasuredRegion) else OptionLogOdds(self, measured)
        )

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


@dataclass(frozen=True)
class PatchJob(SweepJob):
    """Its cues are the names of groups."""

    intervening: Patching

    kind, cues_per_shard = "patched_scores", PATCHED_GROUPS_PER_SHARD

    @classmethod
    def all_cues(cls, intervening: Intervening) -> Sequence[str]:
        return list(intervening.study.patches[intervening.name].pairing.groups)

    @property
    def spec(self) -> ModelSpec:
        return self.intervening.measure.spec

    @property
    def size(self) -> int:
        design, n_layers = self.intervening.design, len(self.intervening.settings.layers) or N_SWAPPED_LAYERS
        n_receivers = sum(len(design.pairing.groups[group]) for group in self.cues)
        return n_receivers * len(PATCH_ARMS) * len(design.regions) * n_layers

    def check(self, model: Inspected) -> Iterator[str]:
        source = self.intervening
        yield from source.measure.check(model)
        yield from super().check(model)
        config, last_width = model.architecture.config, model.architecture.last_width
        if config.num_hidden_layers in source.layers(config.num_hidden_layers) and last_width != config.hidden_size:
            raise SemlakeError(
                f"The last layer of {self.model.label} is narrower than its others, so it cannot be patched with them. "
                f"List the layers below {config.num_hidden_layers} as interventions.{source.name}.layers."
            )
        if n_unpaired := source.design.pairing.n_unpaired:
            yield (
                f"The intervention {source.name!r} leaves out {n_unpaired:,} of the texts, since their group has no "
                f"item to pair them with that differs in `{source.settings.factor}`"
                f"{''.join(f' and agrees in `{name}`' for name in source.design.pairing.matched)}."
            )

    def rows(self, backend: "LocalBackend", layers: list[int], progress: Progress) -> Iterator[Document]:
        rows, cases, patches = self.patches(backend.model.tokenizer, backend.model.config)
        values = self.intervening.measure.read(backend, cases, patches, layers, lambda n: progress(n / len(cases)))
        for row, case, of_partner in rows:
            ends = {"unchanged": values[case, 0], "of_partner": values[of_partner, 0]}
            for layer, value in zip(layers, values[case, 1:], strict=True):
                yield row | ends | {"layer": layer, "patched": None if row["reason"] else value}

    def patches(self, tokenizer: Any, config: Any) -> tuple[list[tuple[Document, int, int]], list[Case], list[Patch]]:
        """Returns each row with the places of its own case and its partner's, and the cases with their patches."""
        design, measure = self.intervening.design, self.intervening.measure
        receivers = [(group, each) for group in self.cues for each in design.pairing.groups[group]]
        items = list({item: None for _, each in receivers for item in (each.item, each.other)})
        contexts = dict(zip(items, measure.contexts(tokenizer, config, items), strict=True))
        cases, patches, rows = list[Case](), list[Patch](), []
        for group, (item, level, *donors) in receivers:
            # The partner's context is read with the receiver's options or words, so that both ends are on one scale.
            of_partner = len(cases)
            cases.append((donors[0], item))
            patches.append(Patch(contexts[donors[0]].ids))
            for arm, donor in zip(PATCH_ARMS, donors, strict=True):
                for order, region in enumerate(design.regions):
                    aligned = align(*(contexts[each].places.get(region, ()) for each in (item, donor)))
                    key = {"item_group": group, "item": item, "direction": level, "arm": arm, "donor": donor}
                    how = {"n_tokens": len(aligned.places), "is_last_only": aligned.is_last_only}
                    row = key | how | {"region": region, "region_order": order, "reason": aligned.reason}
                    rows.append((row, len(cases), of_partner))
                    cases.append((item, item))
                    patches.append(Patch(contexts[item].ids, contexts[donor].ids, aligned.places))
        return rows, cases, patches


@describes("Interventions", "patched_scores", place=2)
def describe_patches(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for name, own in by_key(shards, "intervention").items():
        settings = settings_of(study, f"interventions.{name}")
        rows = pa.concat_tables(each.read() for each in own).select(["direction", "is_last_only", "reason"]).to_pydict()
        part, _, measured = settings["measure"].partition(".")
        ending = "with" if study.used_identity.get("texts.surprisal.boundary") else "without"
        measure = (
            f"the surprisal of the region {code(measured)} in nats, {ending} the term for the word's end, always of "
            "the receiving item's words. A pair was left out if that region was missing, empty or first in either item"
            if part == "surprisal"
            else f"the log-odds of the option {code(measured)} against the others after the prompt of {code(part)}, "
            "always with the receiving item's options"
        )
        matched = f" and agreed in {codes(settings['matched'])}" if settings["matched"] else ""
        yield (
            f"The intervention {code(name)} patched states between pairs of items in {n_tried(own, 'group')} of "
            f"{code(settings['within'])}, {where_tried(own)}. The items of a pair differed in "
            f"{code(settings['factor'])} ({codes(rows['direction'])}){matched}. At one layer, the states of one region "
            f"were replaced with the other item's, in both directions. The regions were {codes(settings['regions'])}"
            + ", of which `last` is the token just before what was measured"
            * ("last" in settings["regions"])
            + f". The measure was {measure}. As a control, the states came from another group's item of the "
            "receiver's own level."
            + " Where a region's numbers of tokens differed, only its last token was replaced."
            * any(rows["is_last_only"])
            + "".join(f" A pair was left out of a region where {why}." for why in sorted(set(rows["reason"]) - {None}))
        )
