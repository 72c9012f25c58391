"""Steering: whether adding a direction to the states moves behaviour toward its class, more than a chance one does."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.analysis.inputs.sweeps import CHANGED_ANSWERS, INTERVENED, STRENGTH, leading, sweeps
from semlake.analysis.stats.causal import class_rise, class_rise_estimate, is_broken, mean_estimate, steering_p_values
from semlake.analysis.stats.classifiers import first_best
from semlake.analysis.stats.text_features import token_counts
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import integer, number, text
from semlake.lake.schemas.results import interval, result
from semlake.lake.sealed import Document

Setting = tuple[int, float]
"""A setting is a layer and a strength."""


class Steering(Step):
    reads = ("changed_scores", "changed_texts", "directions", "encodings")
    tables = {
        "steering_effects": result(
            "A direction that was added at one layer and strength.",
            *(*INTERVENED, STRENGTH),
            text("toward", "The class, or the `high` or `low` end of the property."),
            number(
                "effect",
                "For words, how much more the log-probability of the class's "
                "held-out words rose than that of the others. "
                "For texts, the rise in the probability that a classifier of the answer's tokens gives the class.",
            ),
            *interval("effect", "cue, word or text"),
            number("null_low", "The 2.5th percentile of the effect of directions that were fitted to permuted labels."),
            number("null_high", "Its 97.5th percentile."),
            number("p_value", "Against those directions, each at its best layer and strength."),
            number(
                "kl",
                "For words, how far the next token's distribution moved: the Kullback-Leibler divergence, in nats.",
            ),
            number("shown_share", "For texts, the share of answers that the classifier puts in the class."),
            number("instructed_effect", "For texts, the effect of simply giving the class's own instruction or text."),
            number("broken_share", "For texts, the share of answers that loop, end at once or are no valid text."),
            number("unsteered_broken_share", "The same without steering."),
            integer("n_cues", "The cues or texts that were steered."),
            integer("n_words", "The held-out words that were scored. No finding rests on fewer than 10."),
        ),
        "changed_answers": CHANGED_ANSWERS,
    }

    def start(self) -> None:
        contrasts = {(s.key["model"], s.key["intervention"]): s.notes.contrast for s in self.read("directions")}
        for kind, add in {"changed_scores": self._of_words, "changed_texts": self._of_texts}.items():
            for key, table in sweeps(self.read(kind), "steer"):
                if contrast := contrasts.get((key["model"], key["intervention"])):
                    add(key | {"toward": contrast["toward"]}, table, contrast)

    def _of_words(self, key: dict[str, Any], table: pa.Table, contrast: Document) -> None:
        unchanged, steered, settings = _arranged(table, "cue")
        cues, words = unchanged["cue"].to_pylist(), unchanged["words"][0].as_py()
        before, shape = np.array(unchanged["log_probabilities"].to_pylist()), (len(settings), -1, len(cues))
        after = steered["log_probabilities"].combine_chunks().flatten().to_numpy().reshape(*shape, len(words))
        is_in = np.array([contrast["classes"][word] == contrast["toward"] for word in words])
        counts, kl = (
            np.array(cues, object)[:, None] != np.array(words, object),
            steered["kl"].to_numpy().reshape(shape)[:, 0].mean(axis=1),
        )
        rows = [
            {**class_rise_estimate(own[0] - before, is_in, counts).interval("effect", np.inf), "kl": float(divergence)}
            | {"n_cues": len(cues), "n_words": len(words)}
            for own, divergence in zip(after, kl, strict=True)
        ]
        self._add_effects(key, settings, class_rise(after - before, is_in, counts), rows)
        for (layer, strength), own in zip(settings, after, strict=True):
            for cue, *scores in zip(cues, before, own[0], strict=True):
                old, new = (leading(words, each - before.mean(axis=0), [cue]) for each in scores)
                self.add("changed_answers", **key, layer=layer, strength=strength, cue=cue, before=old, after=new)

    def _of_texts(self, key: dict[str, Any], table: pa.Table, contrast: Document) -> None:
        unchanged, steered, settings = _arranged(table, "item")
        both, n = pa.concat_tables([unchanged, steered]).to_pydict(), len(unchanged)
        if not (judged := self._judge(key["model"], contrast, both["output_ids"])):
            return
        chances, is_shown, instructed = judged
        is_bad = np.array(list(map(is_broken, both["output_ids"], both["output"])))
        after, shown, broken, outputs = (
            each[n:].reshape(len(settings), -1, n)
            for each in (chances, is_shown, is_bad, np.array(both["output"], object))
        )
        common = {"instructed_effect": instructed - chances[:n].mean(), "unsteered_broken_share": is_bad[:n].mean()}
        rows = [
            {**mean_estimate(after[place, 0] - chances[:n]).interval("effect"), **common, "n_cues": n}
            | {"shown_share": shown[place, 0].mean(), "broken_share": broken[place, 0].mean()}
            for place in range(len(settings))
        ]
        self._add_effects(key, settings, (after - chances[:n]).mean(axis=2), rows)
        for (layer, strength), own in zip(settings, outputs, strict=True):
            for item, old, new in zip(both["item"], both["output"], own[0], strict=False):
                self.add("changed_answers", **key, layer=layer, strength=strength, cue=item, before=old, after=new)

    def _judge(
        self, model: str, contrast: Document, answers: list[list[int]]
    ) -> tuple[np.ndarray, np.ndarray, float] | None:
        """Returns each answer's probability of the class, whether that is its likeliest, and the instructed ones' mean.

        The classifier sees tokens only, of the training contents' unsteered answers. So no state judges itself.
        """
        from sklearn.linear_model import LogisticRegression

        wanted = {"model": model, "strategy": "generated"}.items()
        if not (shard := next((each for each in self.read("encodings") if wanted <= each.key.items()), None)):
            return None
        given, classes = {row["item"]: row["output_ids"] for row in shard.read().to_pylist()}, contrast["classes"]
        held_out, units = set(contrast["held_out"]), contrast["units"]
        training = [item for item in classes if item not in held_out]
        seen = {units.get(item) for item in contrast["fitted_on"]}
        inside = [item for item in contrast["held_out"] if classes[item] == contrast["toward"]]
        instructed = [item for item in inside if units.get(item) not in seen] or inside
        counts = token_counts([*(given[item] for item in (*training, *instructed)), *answers])
        # Whether a token occurs, so that an answer which loops on one word does not count for more.
        occurs = np.column_stack([counts > 0, np.zeros(len(counts))])
        judge = LogisticRegression(class_weight="balanced", max_iter=1000).fit(
            occurs[: len(training)], [classes[item] for item in training]
        )
        found, place = judge.predict_proba(occurs[len(training) :]), list(judge.classes_).index(contrast["toward"])
        own = found[len(instructed) :]
        return own[:, place], first_best(own) == place, float(found[: len(instructed), place].mean())

    def _add_effects(
        self, key: dict[str, Any], settings: list[Setting], effects: np.ndarray, rows: list[Document]
    ) -> None:
        p_values, band = steering_p_values(effects, np.array([strength for _, strength in settings]))
        for place, (layer, strength) in enumerate(settings):
            null = {} if band is None else {"null_low": band[0, place], "null_high": band[1, place]}
            found = rows[place] | null | {"p_value": p_values[place]}
            self.add("steering_effects", **key, layer=layer, strength=strength, **found)


def _arranged(table: pa.Table, cue: str) -> tuple[pa.Table, pa.Table, list[Setting]]:
    """Returns the unchanged rows by cue, and the steered ones by setting, permutation and cue."""
    table = table.sort_by([(name, "ascending") for name in ("layer", "strength", "permutation", cue)])
    unchanged, steered = (table.filter(pc.field("arm") == arm) for arm in ("unchanged", "steered"))
    return (
        unchanged,
        steered,
        sorted({*zip(steered["layer"].to_pylist(), steered["strength"].to_pylist(), strict=True)}),
    )
