"""The job that takes one model's hidden states of words or texts, under one strategy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from semlake.extract.backends.architecture import narrower_layer
from semlake.extract.backends.protocol import Progress
from semlake.flows.jobs.base import Inspected, Job
from semlake.flows.jobs.items import Items, ItemsJob, start_token_text
from semlake.flows.jobs.texts import EncodingJob, TextItems
from semlake.flows.jobs.words import WordItems
from semlake.flows.runtime import host
from semlake.flows.runtime.progress import warn
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.activations import Activations, write_activations
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES
from semlake.lake.sealed import Document


@dataclass(frozen=True)
class StatesJob(ItemsJob):
    kind = ACTIVATIONS

    @cached_property
    def items(self) -> Items:
        kind = TextItems if self.part.removesuffix(MASKED) in TEXT_STRATEGIES else WordItems
        return kind(self.study, self.model, self.part)

    @property
    def key(self) -> dict[str, str]:
        return {"study": self.study.name, "model": self.model.label, "strategy": self.part}

    def layers(self, n_blocks: int) -> list[int]:
        """A shallower model keeps those of the listed layers that it has."""
        listed = self.study.settings.states.layers
        kept = [layer for layer in range(n_blocks + 1) if layer in listed or not listed]
        if not kept:
            raise SemlakeError(
                f"{self.model.label} has the layers 0 to {n_blocks}, and states.layers names none of them."
            )
        return kept

    def check(self, model: Inspected) -> Iterator[str]:
        config, last_width = model.architecture.config, model.architecture.last_width
        if self.layers(config.num_hidden_layers)[-1] == config.num_hidden_layers and last_width != config.hidden_size:
            raise narrower_layer(config.num_hidden_layers, last_width, config.hidden_size)
        return super().check(model)

    def run(self, progress: Progress) -> None:
        names = self.items.names
        with host.local_model(self.study.spec(self.model)) as backend:
            model = backend.model
            shown, layers = self.items.shown(model.tokenizer, model.config), self.layers(model.config.num_hidden_layers)
            progress(len(names) - len(shown.spans))

            def notes(kept: list[int]) -> Document:
                return backend.how_it_ran | {
                    "asked": len(names),
                    "n_tokens": shown.n_tokens and [shown.n_tokens[place] for place in kept],
                    "start_token": start_token_text(model.tokenizer, shown.start),
                }

            found, blocks = [names[number] for number in shown.spans], shown.states(model, layers, progress)
            shard = write_activations(self.study.store, self.key, found, layers, blocks, self.identity, notes)
        stored = set(Activations(shard).items)
        for why, own, kept in ((self.items.why_unseen, names, set(found)), ("only outliers as states", found, stored)):
            if lacking := [name for name in own if name not in kept]:
                warn(
                    f"{self.title} leaves out {len(lacking):,} of the {len(names):,} {self.unit}, which have {why}: "
                    f"{', '.join(lacking[:10])}{' and more' * (len(lacking) > 10)}."
                )


def states_jobs(study: Study, model: ModelSettings) -> Iterator[Job]:
    for strategy in dict.fromkeys(study.settings.states.strategies):
        if of_texts := strategy in TEXT_STRATEGIES:
            yield EncodingJob(study, model, strategy)
        yield StatesJob(study, model, strategy)
        if of_texts and study.items and study.items["instruction"].null_count < len(study.items):
            yield StatesJob(study, model, strategy + MASKED)
