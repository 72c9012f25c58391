"""One intervention on one model: where its vectors come from, and the job that stores a direction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from semlake.analysis.items import matches
from semlake.analysis.stats.repeats import merged
from semlake.analysis.stats.sampling import evenly_spaced
from semlake.extract.backends.architecture import generates
from semlake.extract.backends.presentation import NONE
from semlake.extract.backends.protocol import Change, ModelSpec, Progress, ignore_progress
from semlake.extract.backends.tokenizer import added_tokens
from semlake.extract.interventions.steering import Contrast
from semlake.extract.interventions.swap import donors
from semlake.extract.paradigms.asking import Intervene
from semlake.extract.readers.properties import read_properties
from semlake.flows.jobs.base import Inspected, Job
from semlake.flows.jobs.states import StatesJob
from semlake.flows.jobs.texts import TextItems
from semlake.flows.prose import by_key, code, describes, settings_of
from semlake.flows.runtime import host
from semlake.flows.study.downloads import local_file
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.interventions import AppliedIntervention, InterventionSettings
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.activations import Activations
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns
from semlake.lake.observations import merged_reference
from semlake.lake.schemas.raw import TEXT_STRATEGIES, TRIAL_KINDS
from semlake.lake.sealed import Document, digest
from semlake.lake.shards import Shard

N_SWAPPED_LAYERS = 8
STEERED_DEPTHS = (0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Intervening:
    study: Study
    model: ModelSettings
    name: str
    is_rehearsal: bool = False
    """Whether it is only being timed, so that made-up states will do."""

    @property
    def settings(self) -> InterventionSettings:
        return self.study.settings.interventions[self.name]

    @property
    def strategy(self) -> str:
        return self.settings.strategy or self.study.settings.states.strategies[0]

    @property
    def is_of_texts(self) -> bool:
        return self.strategy in TEXT_STRATEGIES

    @cached_property
    def source(self) -> StatesJob:
        return StatesJob(self.study, self.model, self.strategy)

    @property
    def key(self) -> dict[str, str]:
        return {"study": self.study.name, "model": self.model.label, "intervention": self.name}

    @property
    def notes(self) -> Document:
        return {"strategy": self.strategy}

    def identity(self, *work: str) -> Document:
        """Returns what its vectors depend on. With the work `sweep`, it adds what is tried with them."""
        settings, own = self.settings, dict[str, Any](strategy=self.strategy)
        if settings.kind == "steer":
            own["labels"] = f"digest {digest(self.contrast)[:16]}"
        if settings.kind == "swap" or work:
            own["cues"] = settings.n_cues
        if work:
            own["words"] = settings.n_words
        return {
            **self.source.identity,
            "seed": self.study.settings.seed,
            **settings.identity(f"interventions.{self.name}", *work),
            **{f"interventions.{self.name}.{name}": value for name, value in own.items()},
        }

    @cached_property
    def donors(self) -> dict[str, str]:
        return donors(self.with_states, self.settings.n_cues, self.study.settings.seed)

    @cached_property
    def contrast(self) -> Contrast:
        [(label, toward)], seed = (self.settings.toward or {}).items(), self.study.settings.seed
        known = self._text_labels() if self.is_of_texts else self._word_labels(label.lower())
        if label.lower() not in known:
            what = "columns of the texts" if self.is_of_texts else "properties of the words"
            raise SemlakeError(
                f"interventions.{self.name}.toward names {label!r}. The {what} are: {', '.join(known) or 'none'}."
            )
        try:
            contrast = Contrast.of(known[label.lower()], toward)
            if not self.is_of_texts:
                return contrast.split_words(seed)
            contrast = Contrast.of(self._once_each(known[label.lower()], bool(contrast.values)), toward)
            texts, instructions = (
                {row["item"]: row[part] for row in self.texts.rows} for part in ("text", "instruction")
            )
            return contrast.split_texts(texts, instructions, seed)
        except ValueError as error:
            raise SemlakeError(f"In interventions.{self.name}, {label!r} {error}.") from None

    @cached_property
    def texts(self) -> TextItems:
        return TextItems(self.study, self.model, "generated")

    def layers(self, n_blocks: int) -> list[int]:
        """Returns the layers to try. A shallower model takes those of the listed layers that it has."""
        stored = self.source.layers(n_blocks)
        if listed := [layer for layer in self.settings.layers if layer <= n_blocks] or self.settings.layers[:1]:
            return [self.stored_layer(layer, n_blocks) for layer in listed]
        if self.settings.kind == "swap":
            return evenly_spaced(stored, N_SWAPPED_LAYERS)
        return sorted({min(stored, key=lambda layer: abs(layer - depth * n_blocks)) for depth in STEERED_DEPTHS})

    def stored_layer(self, layer: int, n_blocks: int) -> int:
        if layer not in (stored := self.source.layers(n_blocks)):
            raise SemlakeError(
                f"The intervention {self.name!r} needs layer {layer} of {self.model.label}, and the layers whose "
                f"states the study keeps are {', '.join(map(str, stored))}."
            )
        return layer

    def check(self, model: Inspected) -> None:
        if not generates(model.architecture.config):
            raise SemlakeError(
                f"{self.model.label} cannot generate text, so the intervention {self.name!r} has no behaviour to move. "
                "List the other models as its `models`."
            )
        self.layers(model.architecture.config.num_hidden_layers)

    def check_prompt(self, model: Inspected, template: str) -> None:
        """The state at a first position is so long that a change of it would seem to have no effect."""
        has_opening = added_tokens(model.tokenizer)[0] or self.model.system_prompt
        if template.lstrip().startswith("{cue}") and not has_opening and self.study.settings.states.start != NONE:
            raise SemlakeError(
                f"The intervention {self.name!r} would change the first token of a prompt, whose state in "
                f"{self.model.label} is unlike all others. Begin the prompt with a word or a dash before {{cue}}."
            )

    @cached_property
    def with_states(self) -> Sequence[str]:
        """These words have a state. One that the corpus lacks, or whose tokens are all outliers, does not."""
        if self.is_rehearsal:
            return self.study.words
        return Activations(self.ready(self.source)).items

    def states(self, layer: int, items: Sequence[str]) -> np.ndarray:
        """Returns [item, dim] from the lake, with NaN for an item that has no state."""
        if self.is_rehearsal:
            with host.local_model(self.study.spec(self.model)) as backend:
                return np.random.default_rng(layer).standard_normal(
                    (len(items), backend.model.config.hidden_size), np.float32
                )
        stored = Activations(self.ready(self.source))
        places = {item: place for place, item in enumerate(stored.items)}
        states = np.pad(stored.layer(layer), ((0, 1), (0, 0)), constant_values=np.nan)
        return states[[places.get(item, -1) for item in items]]

    def directions(self, layer: int, n_permutations: int = 0) -> np.ndarray:
        """Returns [1 + permutation, dim]. The first is the one that the lake stores."""
        found = self.contrast.directions(
            self.states(layer, self.contrast.fitted_on), n_permutations, self.study.settings.seed
        )
        if not self.is_rehearsal:
            stored = self.ready(self.direction_job).read().to_pydict()
            found[0] = stored["vector"][stored["layer"].index(layer)]
        return found

    @property
    def direction_job(self) -> "DirectionJob":
        return DirectionJob(self.study, self.model, self.name, self)

    def stored_identity(self) -> Document:
        """Names the very direction, so that answers under two versions of it can never mix."""
        if self.settings.kind != "steer" or self.is_rehearsal:
            return {}
        return {
            f"interventions.{self.name}.direction.{self.model.label}": self.ready(self.direction_job).fingerprint[:16]
        }

    def applied(self, how: AppliedIntervention) -> Intervene:
        """Returns the change for each cue in the trials of a condition."""
        if self.settings.kind == "steer":
            change = Change(how.layer, how.strength * self.directions(how.layer)[0])
            return lambda cue: change
        if lacking := set(self.study.words) - set(self.with_states):
            raise SemlakeError(
                f"A condition swaps the state of every cue, and {min(lacking)!r} has none under {self.strategy}. "
                f"Give interventions.{self.name} another `strategy`."
            )
        states = dict(zip(self.study.words, self.states(how.layer, self.study.words), strict=True))
        return cache(lambda cue: Change(how.layer, how.strength * (states[self.donors[cue]] - states[cue])))

    def ready(self, job: Job) -> Any:
        """Returns the shard of a job that this rests on. Under `collect`, or in a share, it may not be made yet."""
        if not self.study.store.shards(job.kind, **job.key):
            with host.local_model(self.study.spec(self.model)):
                job.run_unless_done(ignore_progress)
        return self.study.store.shards(job.kind, **job.key)[0]

    def _text_labels(self) -> dict[str, dict[str, Any]]:
        assert self.study.items
        own = pa.table(item_columns(self.study.items)).to_pylist()
        every = dict(zip(self.study.items["item"].to_pylist(), own, strict=True))
        rows = {item: every[item] for item in self.texts.names}
        return {name: {item: labels[name] for item, labels in rows.items()} for name in next(iter(rows.values()))}

    def _once_each(self, labels: dict[str, Any], is_continuous: bool) -> dict[str, Any]:
        """Copies of a text would trade labels one by one, and so make the directions of chance too weak."""
        targets = self.study.targets if self.strategy == "target" else {}
        shown = {
            row["item"]: (row["text"].strip(), row["instruction"], targets.get(row["item"])) for row in self.texts.rows
        }
        return merged({item: label for item, label in labels.items() if label is not None}, shown, is_continuous)

    def _word_labels(self, wanted: str) -> dict[str, dict[str, Any]]:
        """Files are read only if the vocabulary lacks the label."""
        known: dict[str, dict[str, Any]] = {}
        for word in self.study.vocabulary:
            own = {name: word.get(name) for name in ("category", "frequency")}
            for name, value in (own | {each["property"]: _value(each) for each in word.get("properties", ())}).items():
                if value is not None:
                    known.setdefault(name, {})[word["word"]] = value
        tables = self._property_tables() if wanted not in known else {}
        names = {file: set(table["property"].to_pylist()) for file, table in tables.items()}
        n_holders = Counter([*known, *(name for own in names.values() for name in own)])
        for file, table in tables.items():
            for name in names[file]:
                rows = [row for row in table.to_pylist() if row["property"] == name]
                places = matches(self.study.words, [row["word"] for row in rows]).tolist()
                known[f"{file}/{name}".lower() if n_holders[name] > 1 else name] = {
                    word: _value(rows[place])
                    for word, place in zip(self.study.words, places, strict=True)
                    if place >= 0
                }
        return dict(sorted(known.items()))

    def _property_tables(self) -> dict[str, pa.Table]:
        study = self.study
        tables = Contents.load(study.store, study.name, must_exist=False).references("properties")
        for file in study.settings.properties:
            rows = read_properties(file.input_file(local_file(file)))
            tables[file.name] = merged_reference("properties", [rows], study.words)
        return tables


def _value(row: Document) -> Any:
    """A whole number may be a class, as in { animate = "1" }."""
    number = row["number"]
    return row["value"] if number is None else int(number) if number.is_integer() else number


@dataclass(frozen=True)
class DirectionJob(Job):
    """It stores a direction at every stored layer, with the words or texts that it was fitted on."""

    model: ModelSettings
    intervening: Intervening

    kind, unit, size = "directions", "directions", 1

    @property
    def key(self) -> dict[str, str]:
        return {**self.intervening.key, "shard": "all"}

    @property
    def identity(self) -> Document:
        return self.intervening.identity()

    @property
    def spec(self) -> ModelSpec | None:
        return None

    def run(self, progress: Progress) -> None:
        source, contrast = self.intervening, self.intervening.contrast
        stored = Activations(source.ready(source.source))
        fitted_on = list(filter(set(stored.items).__contains__, contrast.fitted_on))
        if len(set(contrast.is_in(fitted_on))) < 2:
            raise SemlakeError(f"Too few words in and outside {contrast.toward!r} have a state, to steer toward it.")
        rows = [
            {
                **source.key,
                "strategy": source.strategy,
                "layer": layer,
                "vector": contrast.directions(source.states(layer, contrast.fitted_on), 0, 0)[0],
                "fitted_on": fitted_on,
            }
            for layer in stored.layers
        ]
        table = pa.Table.from_pylist(rows)
        self.study.store.write(self.kind, self.key, table, self.identity, contrast=contrast._asdict())
        progress(1)


@describes("Interventions", "directions")
def describe_directions(study: Contents, shards: list[Shard]) -> Iterator[str]:
    for name, own in by_key(shards, "intervention").items():
        settings, contrast = settings_of(study, f"interventions.{name}"), Contrast(**own[0].notes.contrast or {})
        [(label, toward)], items = settings["toward"].items(), contrast.classes
        noun = "texts" if settings["strategy"] in TEXT_STRATEGIES else "words"
        way = (
            f"from the mean state of the third of the {noun} at the other end of {code(label)} to that of the third at "
            f"its {toward} end. It was as long as the step from the mean of all to that third's"
            if contrast.values
            else f"from the mean state of all {noun} to that of those whose {code(label)} was {code(toward)}"
        )
        yield (
            f"At each layer, the steering direction {code(name)} ran {way}. It was fitted on the "
            f"{code(settings['strategy'])} states of {len(own[0].read()['fitted_on'][0]):,} of the {len(items):,} "
            f"labelled {noun}, and {len(contrast.held_out):,} others were held out."
        )


@describes("Interventions", *TRIAL_KINDS, place=3)
def describe_conditions(study: Contents, _: list[Shard]) -> Iterator[str]:
    for row in (row for row in study.series if row.get("intervention")):
        settings = settings_of(study, f"interventions.{row['intervention']}")
        vector = (
            f"the {code(settings['strategy'])} state of the cue's donor, another word drawn at random, less the cue's"
            if settings["kind"] == "swap"
            else "the direction"
        )
        yield (
            f"In {code(row['paradigm'])}, the condition {code(row['condition'])} applied {code(row['intervention'])} "
            f"to {code(row['model'])} at layer {row['intervention_layer']} with strength "
            f"{row['intervention_strength']:g}. That multiple of {vector} was added at the cue's tokens, or from the "
            "prompt's last token on if it had no cue."
        )
