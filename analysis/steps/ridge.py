"""The held-out-words ridge: what behaviour adds to other ways of predicting a layer."""

from semlake.analysis.inputs.consensus import Centering, Splits
from semlake.analysis.inputs.ridges import Ridges, gain
from semlake.analysis.layers import Layer
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, WORD, flag, integer, number, text, texts
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, result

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

    def on_layer(self, layer: Layer) -> None:
        own = {
            series: counts for series, counts in self.read(Ridges).counts.items() if series.model == layer.states.model
        }
        for seed in self.read(Splits).is_test:
            for centering in (seed, "none"):
                for condition in sorted({series.condition for series in own}) or [None]:
                    added = {series.paradigm: counts for series, counts in own.items() if series.condition == condition}
                    self._fit_sets(layer, seed, centering, condition, added)

    def _fit_sets(
        self, layer: Layer, seed: int, centering: Centering, condition: str | None, added: dict[str, Similarity]
    ) -> None:
        """All sets are fitted on the words that every predictor has, so that their R² can be compared."""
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
            found = {**fit._asdict(), "delta_r2": gain(fit, fits["baseline"])}
            if name == "full" and sets[name] == sets["baseline"]:
                reason = fit.reason or "there is no forced choice or free association to add"
                found |= {"delta_r2": None, "reason": reason}
            self.add("regression", **row, **found, features=name, predictors=sets[name])
