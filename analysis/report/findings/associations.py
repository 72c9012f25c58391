"""The findings of an association study."""

from semlake.analysis.report.readings import interval_verdicts
from semlake.analysis.report.rows import Row, Rows, Source, defined, group, highest, mean, where
from semlake.analysis.report.wording import PARADIGMS, count, describe, listing, number, reasons, signed

WEAK_R = 0.2
"""Below this, a match that is clear of zero is called weak."""


def _means_by(rows: Rows, *columns: str) -> list[tuple[str, list[Row]]]:
    """Named groups, from the highest mean r down."""
    groups = sorted(group(rows, *columns).values(), key=lambda same: -mean(same, "r"))
    return [(f"{number(mean(same, 'r'))} for {describe(same[0], rows, *columns)}", same) for same in groups]


def match(source: Source) -> list[str]:
    rows = source.rows("select * from rsa_means where study = $study order by all")
    if not rows:
        return []
    if not (usable := defined(rows, "r")):
        return [f"RSA is undefined throughout: {reasons(rows)}."]
    behaviour = [row for row in usable if row["condition"]]
    others = [row for row in usable if not row["condition"]]
    sentences = []
    if behaviour:
        means = _means_by(behaviour, "reference", "condition")
        best = means[0][1]
        models = count(len(group(behaviour, "model")), "model")
        strategies = count(len(group(behaviour, "strategy")), "strategy", "strategies")
        texts = [text for text, _ in means]
        rest = f" The others are {listing(texts[3:])}." if texts[3:] else ""
        sentences += [
            f"{_strength(best)}: mean RSA is {listing(texts[:3])}.",
            f"These are means over layers, for {models} and {strategies}.{rest} For "
            f"{describe(best[0], behaviour, 'reference', 'condition')}, {interval_verdicts(best, 'r')}.",
        ]
    if others:
        means = _means_by(others, "reference", "condition")
        sentences.append(f"Against references other than behaviour, mean RSA is {listing([t for t, _ in means])}.")
    for same in group(rows, "reference", "condition").values():
        if n_undefined := len(same) - len(defined(same, "r")):
            sentences.append(
                f"RSA is undefined for {describe(same[0], rows, 'reference', 'condition')} in "
                f"{n_undefined} of {count(len(same), 'case')}: {reasons(where(same, r=None))}."
            )
    return sentences


def _strength(best: Rows) -> str:
    """Judged on the best paradigm's interval for each model and strategy."""
    known = defined(best, "r_low")
    n_clear = sum(row["r_low"] > 0 for row in known)
    if not known:
        return "Without intervals, the match between behaviour and the hidden states is untested"
    if n_clear == 0:
        return "Behaviour shows no clear match with the hidden states"
    if n_clear < len(best):
        return "Behaviour matches the hidden states in some cases only"
    if mean(best, "r") < WEAK_R:
        return "Behaviour matches the hidden states only weakly"
    return "Behaviour recovers part of the hidden states' geometry"


def _under(row: Row, rows: Rows) -> str:
    return f" under the condition “{row['condition']}”" if len(group(rows, "condition")) > 1 else ""


def difference(source: Source) -> list[str]:
    rows = source.rows(
        "select * from rsa_differences where study = $study and layer is null and difference is not null "
        "order by condition"
    )
    return [
        f"Forced choice less free association is {signed(mean(same, 'difference'), 2)} on average"
        f"{_under(same[0], rows)}; {interval_verdicts(same, 'difference')}."
        for same in group(rows, "condition").values()
    ]


FULL_FITS = """
    select condition, model, strategy, avg(r2) as r2, avg(delta_r2) as delta_r2,
        avg(r2 - delta_r2) as baseline, count(distinct seed) as n_seeds,
        list_sort(list_distinct(flatten(list(predictors)))) as predictors
    from regression
    where study = $study and centered and features = 'full' and delta_r2 is not null
    group by condition, model, strategy
    order by all
    """


def ridge(source: Source) -> list[str]:
    rows = source.rows(FULL_FITS)
    sentences = []
    for same in group(rows, "condition").values():
        added = [text for paradigm, text in PARADIGMS.items() if any(paradigm in r["predictors"] for r in same)]
        seeds = highest(same, "n_seeds")["n_seeds"]
        if added:
            sentences.append(
                f"On held-out words{_under(same[0], rows)}, adding {listing(added)} to the baseline takes "
                f"mean R² from {number(mean(same, 'baseline'), 3)} to {number(mean(same, 'r2'), 3)}"
                + (f" (mean over {seeds} seeds)." if seeds > 1 else ".")
            )
    return sentences


def specificity(source: Source) -> list[str]:
    rows = source.rows(
        "select * from specificity_advantage where study = $study and advantage_low is not null "
        "and n_models > 1 order by all"
    )
    if not rows:
        return []
    verdicts = [
        f"{sum(row['advantage_low'] > 0 for row in same)} of {count(len(same), 'strategy', 'strategies')} "
        f"for {describe(same[0], rows, 'paradigm', 'condition')}"
        for same in group(rows, "paradigm", "condition").values()
    ]
    if not any(row["advantage_low"] > 0 for row in rows):
        return ["There is no clear sign that behaviour fits its own model's states better than another model's."]
    return [
        "Behaviour fits its own model's states better than another model's, by the 95% interval, "
        f"in {listing(verdicts)}."
    ]


def behaviour_only(source: Source) -> list[str]:
    rows = source.rows(
        """
        select * from behavior_rsa
        where study = $study and r is not null and model not in (select model from rsa where study = $study)
        order by all
        """
    )
    sentences = []
    for (model,), same in group(rows, "model").items():
        best = highest(same, "r")
        sentences.append(
            f"The model {model} has behaviour only. Its best match is {number(best['r'])}, between "
            f"{describe(best, same, 'paradigm', 'condition')} and "
            f"{describe(best, same, 'reference', 'strategy')}."
        )
    return sentences
