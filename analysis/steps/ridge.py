"""The held-out-words ridge: what behaviour adds to other ways of predicting a layer."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np

from semlake.analysis.inputs.consensus import Centering, Splits
from semlake.analysis.inputs.ridges import Ridges, gain
from semlake.analysis.layers import Layer, States
from semlake.analysis.stats import jackknife
from semlake.analysis.stats.jackknife import Estimate
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Curve, Points, Step
from semlake.lake.schemas.columns import CONDITION, MODEL, STRATEGY, WORD, flag, integer, number, text, texts
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, interval, result
from semlake.lake.sealed import Document

IN_FULL_SET = ("forced_choice", "free_association")


class Ridge(Step):
    reads = ("states", Ridges, Splits)
    tables = {
        "regression": result(
            "A ridge regression that predicts a layer's similarities among held-out words.",
            *AT_LAYER,
            CONDITION,
            integer("seed", "The seed of the split in `word_splits`."),
            flag("centered", "Whether states were centred on the training words' mean."),
            text("features", "`lexical`, `baseline`, `baseline+<paradigm>` or `full`."),
            texts("predictors", "The references that the study has for this set."),
            number("r2", "R² on all pairs of test words."),
            number("delta_r2", "`r2` less that of `baseline`."),
            number("alpha", "The penalty that cross-validation chose."),
            N_WORDS,
            integer("n_test_words", "Those of them that were held out. No finding rests on fewer than 10."),
            REASON,
        ),
        "regression_gains": result(
            "What behaviour adds to the centred ridge's baseline, as a mean over seeds and undominated layers.",
            MODEL,
            STRATEGY,
            CONDITION,
            text("features", "`baseline+<paradigm>` or `full`."),
            texts("paradigms", "Those that this set adds."),
            number("baseline_r2", "R² of `baseline`."),
            number("delta_r2", "How much higher this set's R² is."),
            *interval("delta_r2", "held-out word"),
            integer("n_test_words", "The words held out, under the seed that has fewest."),
            REASON,
        ),
        "word_splits": result(
            "A word under a seed.",
            integer("seed", "The seed of the split."),
            WORD,
            flag("is_test", "Whether the ridge holds it out."),
        ),
    }

    def start(self) -> None:
        for seed, is_test in self.read(Splits).is_test.items():
            for word, held_out in zip(self.work.words, is_test.tolist(), strict=True):
                self.add("word_splits", seed=seed, word=word, is_test=held_out)

    def on_layer(self, layer: Layer) -> Points:
        own = {
            series: counts for series, counts in self.read(Ridges).counts.items() if series.model == layer.states.model
        }
        by_seed: dict[tuple[str | None, str, str], list[Any]] = defaultdict(list)
        for seed in self.read(Splits).is_test:
            for centering in (seed, "none"):
                for condition in sorted({series.condition for series in own}) or [None]:
                    added = {series.paradigm: counts for series, counts in own.items() if series.condition == condition}
                    for features, paradigms, *found in self._fit_sets(layer, seed, centering, condition, added):
                        by_seed[condition, features, paradigms].append(found)
        for (condition, features, paradigms), fits in by_seed.items():
            mean = jackknife.mean([each for each, _ in fits])
            baselines = [r2 for each, r2 in fits if each.value is not None]
            yield {"condition": condition, "features": features, "paradigms": paradigms}, [mean, baselines]

    def on_curve(self, states: States, key: Document, curve: Curve) -> None:
        found = states.mean({layer: each for layer, (each, _) in curve.items()})
        baselines = [fmean(own) for _, own in states.sound(curve).values() if own]
        row = key | {"paradigms": key["paradigms"].split(), "baseline_r2": fmean(baselines) if baselines else None}
        row |= {"n_test_words": found.n_words, "reason": found.reason}
        self.add("regression_gains", **row, **found.interval("delta_r2", np.inf))

    def _fit_sets(
        self, layer: Layer, seed: int, centering: Centering, condition: str | None, added: dict[str, Similarity]
    ) -> Iterator[tuple[str, str, Estimate, float | None]]:
        """All sets are fitted on the words that every predictor has, so that their R² can be compared.

        Of the centred sets that add to a baseline, it yields the name, the paradigms, the gain and the baseline's R².
        """
        ridges = self.read(Ridges)
        baseline = ridges.baseline(layer, centering)
        predictors = baseline | added
        sets = {
            "lexical": [*ridges.lexical],
            "baseline": [*baseline],
            **{f"baseline+{paradigm}": [*baseline, paradigm] for paradigm in added},
            "full": [*baseline, *(paradigm for paradigm in added if paradigm in IN_FULL_SET)],
        }
        words = ridges.shared_words(layer, centering, list(predictors.values()))
        fits = {
            name: ridges.fit(layer, seed, centering, words, [predictors[n] for n in names])
            for name, names in sets.items()
        }
        row = {**layer.key, "condition": condition, "seed": seed, "centered": centering != "none"}
        row |= {"n_words": int(words.sum()), "n_test_words": int((words & ridges.is_test[seed]).sum())}
        for name, fit in fits.items():
            found = {"r2": fit.r2, "alpha": fit.alpha, "reason": fit.reason, "delta_r2": gain(fit, fits["baseline"])}
            if name == "full" and sets[name] == sets["baseline"]:
                reason = fit.reason or "there is no forced choice or free association to add"
                found |= {"delta_r2": None, "reason": reason}
            self.add("regression", **row, **found, features=name, predictors=sets[name])
        if baseline and centering != "none":
            larger = [name for name, names in sets.items() if len(names) > len(baseline)]
            gains = ridges.ridge(layer, seed, words).gains([fits[name] for name in larger], fits["baseline"])
            for name, each in zip(larger, gains, strict=True):
                yield name, " ".join(sets[name][len(baseline) :]), each, fits["baseline"].r2
