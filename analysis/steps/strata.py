"""RSA within groups of words: frequency tertiles, and WordNet's supersenses."""

from functools import partial
from pathlib import Path

import numpy as np
from pydantic import Field

from semlake.analysis.facts import Facts
from semlake.analysis.inputs.comparisons import References
from semlake.analysis.inputs.supersenses import find_supersenses, wordnet_files
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.step import Step
from semlake.analysis.steps.left_out import LEFT_OUT, leave_out
from semlake.analysis.workspace import Workspace
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.columns import CONDITION, text
from semlake.lake.schemas.results import AT_LAYER, REFERENCE, RSA, result
from semlake.lake.settings import Section


class Strata(Step):
    reads = ("states", References, "vocabulary", "language")
    tables = {
        "rsa_strata": result(
            "A layer against a reference, within one group of words.",
            *AT_LAYER,
            REFERENCE,
            CONDITION,
            text("stratified_by", "`frequency` or `supersense`."),
            text("stratum", "`low`, `middle` or `high`, or a supersense such as `noun.animal`."),
            *RSA,
        ),
        "left_out": LEFT_OUT,
    }

    class Settings(Section):
        strata: bool = True
        """Whether to repeat the comparison of behaviour and states within thirds of the words by frequency, and within
        WordNet's broad classes of nouns, such as animals."""
        min_stratum_words: int = Field(10, ge=5)
        """The fewest words that a frequency band or a WordNet class needs to get a result of its own."""
        wordnet: str | None = None
        """The folder of the WordNet dictionary. By default, that of Debian's `wordnet-base`, or else of the Python
        package `nltk`."""

    settings: Settings

    @classmethod
    def check(cls, settings: Settings, facts: Facts) -> None:
        if settings.strata and settings.wordnet:
            find_supersenses([], Path(settings.wordnet))

    @classmethod
    def outside_files(cls, settings: Settings, work: Workspace) -> list[Path]:
        is_read = settings.strata and work.words and work.read("language").split("-")[0].lower() == "en"
        return wordnet_files(settings.wordnet) if is_read else []

    def start(self) -> None:
        self._masks: dict[tuple[str, str], np.ndarray] = {}
        # WordNet takes a second to read, so that is left until a layer has something to be compared with.
        own = (each for each in self.read("states") if each.is_of_words and self.covers(each.model))
        if self.settings.strata and any(map(self.read(References).of, own)):
            self._masks = self._frequency_tertiles()
            self._masks |= self._supersenses() if self.outside_files(self.settings, self.work) else {}

    def wants(self, states: States) -> bool:
        return bool(self._masks) and super().wants(states)

    def on_layer(self, layer: Layer) -> None:
        least = self.settings.min_stratum_words
        for (by, stratum), words in self._masks.items():
            within = layer.cosines.within(words) if words.sum() >= least else None
            for key, reference in self.read(References).of(layer.states):
                n_words = int((words & layer.cosines.has & reference.has).sum())
                found = Estimate(None, n_words, reason=f"fewer than {least} words")
                if within and n_words >= least:
                    found = correlate(
                        within, reference.remember("within", words, partial(reference.within, words, self.work.shelve))
                    )
                row = {**key, "stratified_by": by, "stratum": stratum}
                self.add("rsa_strata", **layer.key, **row, **found.columns("r"))

    def _frequency_tertiles(self) -> dict[tuple[str, str], np.ndarray]:
        """Words of equal frequency stay together. Taking logs would change no tertile."""
        frequency = np.array([row.get("frequency") for row in self.read("vocabulary")], float)[
            self.work.facts.is_sampled
        ]
        if np.isnan(frequency).all():
            return {}
        leave_out(self, np.isnan(frequency), "no frequency", source="frequency")
        low, high = np.nanquantile(frequency, [1 / 3, 2 / 3], method="lower")
        masks = frequency <= low, (frequency > low) & (frequency <= high), frequency > high
        return {("frequency", name): mask for name, mask in zip(("low", "middle", "high"), masks, strict=True)}

    def _supersenses(self) -> dict[tuple[str, str], np.ndarray]:
        folder = self.settings.wordnet
        try:
            senses = find_supersenses(self.work.words, Path(folder) if folder else None)
        except SemlakeError as error:
            if folder:
                raise
            self.work.say(f"Skipping the supersense strata. {error}")
            return {}
        names = np.array([senses.get(word, "") for word in self.work.words])
        leave_out(self, names == "", "no noun sense in WordNet", source="supersense")
        return {("supersense", name): names == name for name in sorted(set(senses.values()))}
