"""What a patch measures: an option's log-odds after a prompt, or a region's surprisal after the words before it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.backends.architecture import generates
from semlake.extract.backends.chat import check_chat_template
from semlake.extract.backends.presentation import Presentation
from semlake.extract.backends.protocol import ModelSpec, Patch, Progress, Scoring, Tokens
from semlake.extract.backends.tokenizer import unreadable_tokens
from semlake.extract.interventions.regions import Places, places_before, region_places
from semlake.extract.paradigms.trials import Series
from semlake.extract.surprisal import Text
from semlake.flows.jobs.base import Inspected
from semlake.flows.jobs.directions import Intervening
from semlake.flows.jobs.surprisal import SurprisalItems
from semlake.flows.study.paradigms.reading import AsProbabilities, Subject, summed_spellings
from semlake.flows.study.patches import MeasuredOption, MeasuredRegion
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import DEFAULT_CONDITION
from semlake.lake.sealed import Document

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend

Case = tuple[str, str]
"""A case is the item whose context is shown, and the item whose measure is taken after it."""


class Context(NamedTuple):
    """It has the tokens that come before what is measured, and the places of the regions among them."""

    ids: Tokens
    places: Places


class Measure(Protocol):
    @property
    def identity(self) -> Document: ...

    @property
    def spec(self) -> ModelSpec: ...

    def check(self, model: Inspected) -> Iterator[str]: ...

    def contexts(self, tokenizer: Any, config: Any, items: Sequence[str]) -> list[Context]: ...

    def read(
        self,
        backend: "LocalBackend",
        cases: Sequence[Case],
        patches: Sequence[Patch],
        layers: Sequence[int],
        progress: Progress,
    ) -> np.ndarray:
        """Returns [case, 1 + layer]: the measure without each case's patch, and then with it."""


class OptionLogOdds:
    """It measures the log-odds of one option against the others, after the prompt of a paradigm."""

    def __init__(self, source: Intervening, measured: MeasuredOption) -> None:
        study, name = source.study, measured.paradigm
        self._measured, self._model, self._prompts = measured, source.model, study.patches[source.name].prompts
        self._paradigm, self.spec = study.settings.paradigms[name], study.spec(source.model)
        series = Series(study.name, self._model.label, name, DEFAULT_CONDITION)
        self._subject = Subject(
            series, self._model, study.paradigm_items[name], self._paradigm.templates(DEFAULT_CONDITION)
        )

    @property
    def identity(self) -> Document:
        name = self._measured.paradigm
        whole = self._paradigm.identity(name, "prompts") | self._paradigm.subject_identity(self._subject)
        return {f"{name}.{setting}": whole[f"{name}.{setting}"] for setting in ("prompt", "style", "options")}

    def check(self, model: Inspected) -> Iterator[str]:
        if self._paradigm.is_chat:
            way_out = f'Set style = "few_shot" for {self._measured.paradigm}.'
            check_chat_template(self._model.label, model.tokenizer, self._model.system_prompt, False, way_out)
        return AsProbabilities(self._paradigm.reader.answer, self._paradigm.is_chat).check(
            self._subject, model.tokenizer
        )

    def contexts(self, tokenizer: Any, config: Any, items: Sequence[str]) -> list[Context]:
        shown = Presentation(self._paradigm.is_chat, self._model.system_prompt)
        prompts = [self._prompts[item] for item in items]
        encoded = shown.encode(tokenizer, [prompt.text for prompt in prompts], trims_end=True)
        return [
            Context(each.ids, region_places(each, prompt.regions))
            for each, prompt in zip(encoded, prompts, strict=True)
        ]

    def read(
        self,
        backend: "LocalBackend",
        cases: Sequence[Case],
        patches: Sequence[Patch],
        layers: Sequence[int],
        progress: Progress,
    ) -> np.ndarray:
        prompts = [self._prompts[shown].text for shown, _ in cases]
        trials = [self._measured.trials[receiver] for _, receiver in cases]
        spellings, how = [trial.candidates or () for trial in trials], Scoring(self._paradigm.is_chat, exclusive=True)
        found = []
        for trial, scores in zip(
            trials, backend.score_patched(prompts, spellings, how, patches, layers, progress), strict=True
        ):
            options, summed = summed_spellings(trial.option_names or (), scores)
            place = options.index(self._measured.option)
            found.append(summed[:, place] - np.logaddexp.reduce(np.delete(summed, place, axis=1), axis=1))
        return np.array(found)


class RegionSurprisal:
    """It measures the surprisal of one region's tokens, after the tokens before that region."""

    def __init__(self, source: Intervening, measured: MeasuredRegion) -> None:
        self._source, self._measured, self._design = source, measured, source.study.patches[source.name]
        self._texts = SurprisalItems(source.study, source.model)

    @property
    def identity(self) -> Document:
        own = self._texts.identity
        del own[f"models.{self._source.model.label}.{self._texts.part}"]
        # Other analyses can choose `boundary` after the run, but a patch stores only the measure that it chose.
        return own | {"texts.surprisal.boundary": self._texts.settings.boundary}

    @property
    def spec(self) -> ModelSpec:
        return self._texts.spec

    def check(self, model: Inspected) -> Iterator[str]:
        name, label, config = self._source.name, self._source.model.label, model.architecture.config
        if not generates(config):
            raise SemlakeError(
                f"{label} is a masked model, whose states also depend on the words that the intervention {name!r} "
                f"measures, so it cannot be patched. List the other models as interventions.{name}.models."
            )
        laid_out = self._lay_out(model.tokenizer, config, list(self._rows))
        window, unreadable = self._texts.windows(model.tokenizer, config).size, unreadable_tokens(model.tokenizer)
        for each in self._design.pairing.receivers:
            (text, own), (_, partners) = laid_out[each.item], laid_out[each.donor]
            if not own or own.start == text.places(0, 0).start:
                cause = f"{label} has one token for it and for the word beside it. Put a space between them"
            elif not unreadable.isdisjoint(text.ids[own.start : own.stop]):
                cause = f"{label} cannot spell it. Take the item out, or use a model of its language"
            elif (n_tokens := max(own.start, partners.start) + len(own) + 1) > window:
                cause = (
                    f"that takes {n_tokens:,} tokens at once, and {label} reads the texts in a window of {window:,}. "
                    "Shorten the text before it, or raise texts.surprisal.window"
                )
            else:
                continue
            raise SemlakeError(
                f"The intervention {name!r} cannot measure the region {self._measured.name!r} of {each.item!r}: "
                f"{cause}."
            )
        if n_pairs := self._design.pairing.n_unmeasurable:
            yield (
                f"The intervention {name!r} leaves out {n_pairs:,} of the pairs, since the region "
                f"{self._measured.name!r} is missing, empty or first in one of their items."
            )

    def contexts(self, tokenizer: Any, config: Any, items: Sequence[str]) -> list[Context]:
        return [
            Context(text.ids[: own.start], places_before(text, self._design.prompts[item].regions, own.start))
            for item, (text, own) in self._lay_out(tokenizer, config, items).items()
        ]

    def read(
        self,
        backend: "LocalBackend",
        cases: Sequence[Case],
        patches: Sequence[Patch],
        layers: Sequence[int],
        progress: Progress,
    ) -> np.ndarray:
        receivers, spelled = list({receiver: None for _, receiver in cases}), dict[str, Any]()
        for item, (text, own) in self._lay_out(backend.model.tokenizer, backend.model.config, receivers).items():
            before, after = (
                text.ending(place, backend.vocabulary.endings) if self._texts.settings.boundary else None
                for place in (own.start, own.stop)
            )
            spelled[item] = ([], before), (text.ids[own.start : own.stop], after)
        found = backend.score_tokens_patched([spelled[item] for _, item in cases], patches, layers, progress)
        return (found[:, 0::2] - found[:, 1::2]).T

    @cached_property
    def _rows(self) -> dict[str, Document]:
        items = self._source.study.items
        assert items
        chosen = items.filter(pc.is_in(items["item"], pa.array(list(self._measured.places))))
        return {row["item"]: row for row in chosen.to_pylist()}

    def _lay_out(self, tokenizer: Any, config: Any, items: Sequence[str]) -> dict[str, tuple[Text, range]]:
        """Returns each item's text as the model reads it, and the places of its measured tokens."""
        texts = self._texts.lay_out(tokenizer, config, [self._rows[item] for item in items])
        return {
            item: (text, text.places(*self._measured.places[item][1:])) for item, text in zip(items, texts, strict=True)
        }
