"""The job that patches states between the items of some groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from semlake.analysis.stats.sampling import evenly_spaced
from semlake.extract.backends.protocol import ModelSpec, Patch, Progress
from semlake.extract.interventions.regions import align
from semlake.flows.jobs.base import Inspected
from semlake.flows.jobs.directions import N_SWAPPED_LAYERS, Intervening
from semlake.flows.jobs.patch_measures import Case, Measure, OptionLogOdds, RegionSurprisal
from semlake.flows.jobs.sweeps import SweepJob
from semlake.flows.study.patches import MeasuredRegion, PatchDesign
from semlake.flows.study.sizes import PATCHED_GROUPS_PER_SHARD
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import PATCH_ARMS
from semlake.lake.sealed import Document, digest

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
