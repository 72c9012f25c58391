"""The job that takes one model's hidden states of words or texts, under one strategy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from semlake.analysis.report.wording import layer_set
from semlake.extract.backends.architecture import narrower_layer
from semlake.extract.backends.protocol import Progress
from semlake.flows.jobs.base import Inspected, Job
from semlake.flows.jobs.items import Items, ItemsJob, start_token_text
from semlake.flows.jobs.texts import EncodingJob, TextItems, how_texts_were_shown
from semlake.flows.jobs.words import WordItems
from semlake.flows.prose import by_key, code, codes, describes, quoted, settings_of
from semlake.flows.runtime import host
from semlake.flows.runtime.progress import warn
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.activations import Activations, write_activations
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard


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
        from semlake.extract.states.words import output_embeddings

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
            of_head = output_embeddings(model, found) if isinstance(self.items, WordItems) else None
            shard = write_activations(self.study.store, self.key, found, layers, blocks, self.identity, notes, of_head)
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


OPERATORS = 'Soliman (2025). "Measuring Latent Operator States in Transformer Mid-Layers".'
_STRATEGIES = {
    "averaged": "a word's state was the mean over its tokens, and then over its sentences",
    "cls": "a text's state was that of the first token, such as `[CLS]`",
    "last": "a text's state was that of the last token",
    "mean": "a text's state was the mean over its tokens",
    "target": "a text's state was the mean over the tokens of its target word",
    "generated": "the model continued each text greedily for up to {generated_tokens} tokens, and the state of each of "
    "those was kept, as in Soliman (2025)",
}
_WHY_LEFT_OUT = {"averaged": "no usable sentence", "target": "no target that the model saw, or only outliers"}


@describes("Hidden states", ACTIVATIONS, cites=(OPERATORS,))
def describe_states(study: Contents, shards: list[Shard]) -> Iterator[str]:
    texts = settings_of(study, "texts")
    for strategy, own in by_key(shards, "strategy").items():
        if strategy.endswith(MASKED):
            what = f"the same states were taken with {quoted(texts['placeholder'])} in place of the instruction"
        elif strategy in _STRATEGIES:
            what = _STRATEGIES[strategy].format(**texts)
        else:
            frame = study.used_identity.get(f"states.{strategy}_frame")
            what = "a word's state was the mean over its tokens" + f" in the text {quoted(frame)}" * bool(frame)
        facts: dict[str, list[str]] = {}
        for shard in own:
            for fact in _facts(shard):
                facts.setdefault(fact, []).append(shard.key["model"])
        said = "".join(f" For {codes(models)}, {fact}." for fact, models in facts.items())
        yield f"Under the strategy {code(strategy)}, {what}.{said}"
    if any(map(study.is_of_texts, shards)):
        yield from filter(None, [how_texts_were_shown(study)])
    if any(
        each.identity.get("states.start", "none") != "none"
        and each.key["strategy"].removesuffix(MASKED) not in ("cls", "last", "generated")
        for each in shards
    ):
        yield "In a causal model, a token whose state was over ten times the usual length entered no mean."
    yield "Layer 0 is the embedding, and a model's last layer is taken after any final norm."


def _facts(shard: Shard) -> Iterator[str]:
    yield f"{layer_set(shard.notes.layers)} {'were' if shard.notes.layers[1:] else 'was'} kept"
    if shard.notes.start_token:
        yield f"the token {quoted(shard.notes.start_token)} came before every text"
    if (n_lost := shard.notes.asked - shard.notes.rows) > 0:
        why = _WHY_LEFT_OUT.get(shard.key["strategy"].removesuffix(MASKED), "only outliers among the tokens")
        yield f"{n_lost:,} had {why} and got no state"
