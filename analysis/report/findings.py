"""The study's findings as plain sentences. Each is computed, and says no more than its test supports."""

from semlake.analysis.report.readings import interval_verdicts
from semlake.analysis.report.rows import Row, Rows, Source, defined, group, highest, lowest, where
from semlake.analysis.report.sections.probes import BEST_LAYERS
from semlake.analysis.report.wording import (
    PARADIGMS,
    count,
    describe,
    is_significant,
    listing,
    name,
    number,
    p_value,
    signed,
)

WEAK_R = 0.2
"""Below this, a match that is clear of zero is called weak."""


def findings(source: Source) -> list[str]:
    parts = (_match, _difference, _ridge, _specificity, _behaviour_only, _probes, _separation)
    return [sentence for part in parts for sentence in part(source)] or ["This study has no results yet."]


def mean(rows: Rows, column: str) -> float:
    return sum(row[column] for row in rows) / len(rows)


def _means_by(rows: Rows, *columns: str) -> list[tuple[str, list[Row]]]:
    """Named groups, from the highest mean r down."""
    groups = sorted(group(rows, *columns).values(), key=lambda same: -mean(same, "r"))
    return [(f"{number(mean(same, 'r'))} for {describe(same[0], rows, *columns)}", same) for same in groups]


def _match(source: Source) -> list[str]:
    rows = source.rows("select * from rsa_means where study = $study order by all")
    if not rows:
        return []
    if not (usable := defined(rows, "r")):
        return [f"RSA is undefined throughout: {_reasons(rows)}."]
    behaviour = [row for row in usable if row["reference"] in PARADIGMS]
    others = [row for row in usable if row["reference"] not in PARADIGMS]
    sentences = []
    if behaviour:
        means = _means_by(behaviour, "reference", "condition")
        best = means[0][1]
        models = count(len(group(behaviour, "model")), "model")
        strategies = count(len(group(behaviour, "strategy")), "strategy", "strategies")
        sentences += [
            f"{_strength(best)}: mean RSA is {listing([text for text, _ in means])}.",
            f"These are means over layers, {models} and {strategies}. For "
            f"{describe(best[0], behaviour, 'reference', 'condition')}, {interval_verdicts(best, 'r')}.",
        ]
    if others:
        means = _means_by(others, "reference", "condition")
        sentences.append(
            f"Against references other than behaviour, mean RSA is {listing([t for t, _ in means])}."
        )
    for same in group(rows, "reference", "condition").values():
        if n_undefined := len(same) - len(defined(same, "r")):
            sentences.append(
                f"RSA is undefined for {describe(same[0], rows, 'reference', 'condition')} in {n_undefined} of "
                f"{count(len(same), 'case')}: {_reasons(where(same, r=None))}."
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


def _reasons(rows: Rows) -> str:
    return "; ".join(sorted({row["reason"] for row in defined(rows, "reason")})) or "no reason was recorded"


def _under(row: Row, rows: Rows) -> str:
    return f" under the condition “{row['condition']}”" if len(group(rows, "condition")) > 1 else ""


def _difference(source: Source) -> list[str]:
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


def _ridge(source: Source) -> list[str]:
    rows = source.rows(FULL_FITS)
    sentences = []
    for same in group(rows, "condition").values():
        added = [
            text for paradigm, text in PARADIGMS.items() if any(paradigm in r["predictors"] for r in same)
        ]
        seeds = highest(same, "n_seeds")["n_seeds"]
        if added:
            sentences.append(
                f"On held-out words{_under(same[0], rows)}, adding {listing(added)} to the baseline takes mean R² "
                f"from {number(mean(same, 'baseline'), 3)} to {number(mean(same, 'r2'), 3)}"
                + (f" (mean over {seeds} seeds)." if seeds > 1 else ".")
            )
    return sentences


def _specificity(source: Source) -> list[str]:
    rows = source.rows(
        "select * from specificity_advantage where study = $study and advantage_low is not null order by all"
    )
    if not rows:
        return []
    verdicts = [
        f"{sum(row['advantage_low'] > 0 for row in same)} of {len(same)} for "
        f"{describe(same[0], rows, 'paradigm', 'condition')}"
        for same in group(rows, "paradigm", "condition").values()
    ]
    if not any(row["advantage_low"] > 0 for row in rows):
        return [
            "There is no clear sign that behaviour fits its own model's states better than another model's."
        ]
    return [
        "Behaviour fits its own model's states better than another model's, by the 95% interval, in this many "
        f"strategies: {listing(verdicts)}."
    ]


def _behaviour_only(source: Source) -> list[str]:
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
            f"{describe(best, same, 'paradigm', 'condition')} and {describe(best, same, 'reference', 'strategy')}."
        )
    return sentences


def _probes(source: Source) -> list[str]:
    rows = source.rows(BEST_LAYERS)
    sentences = []
    for (label, is_masked), same in sorted(group(rows, "label", "is_masked").items(), key=str):
        subject = f"With the instruction masked, “{label}”" if is_masked else f"The label “{label}”"
        if not (scored := defined(same, "f1")):
            sentences.append(f"{subject} could not be probed: {_reasons(same)}.")
            continue
        tested = defined(scored, "p_value")
        passed = list(filter(is_significant, tested))
        best = highest(passed or tested or scored, "f1")
        if not tested:
            verdict = "was not tested against permuted labels"
        elif not passed:
            verdict = "cannot be decoded better than permuted labels"
        elif len(passed) < len(tested):
            verdict = f"can be decoded in {len(passed)} of {len(tested)} tested settings"
        else:
            verdict = "can be decoded from the states"
        setting = describe(best, same, "split", "model", "strategy", "features", "rank", "probe")
        test = f" ({p_value(best['p_value'])})" if tested else ""
        sentences.append(
            f"{subject} {verdict}: the best macro-F1 is {number(best['f1'])} at layer {best['layer']}, where chance "
            f"is {number(best['chance'])}{test}."
        )
        sentences.append(f"That score is for the split “{setting}”{_against_tokens(best)}.")
    return sentences


def _against_tokens(best: Row) -> str:
    if best["tokens_f1"] is None:
        return ""
    score = f". The generated words alone reach {number(best['tokens_f1'])}"
    return score + (", so the layer shows no more than they do" if best["tokens_f1"] >= best["f1"] else "")


def _separation(source: Source) -> list[str]:
    rows = source.rows("select * from gdv where study = $study order by all")
    parts, undefined = [], []
    for (label,), same in sorted(group(rows, "label").items()):
        if not defined(same, "gdv"):
            undefined.append(f"GDV is undefined for “{label}”: {_reasons(same)}.")
            continue
        best = lowest(same, "gdv")
        setting = [name(c, best[c]) for c in ("model", "strategy", "is_masked") if len(group(rows, c)) > 1]
        evidence = ", ".join([f"GDV {number(best['gdv'], 3)}", p_value(best["p_value"]), *setting])
        if is_significant(best) or best["p_value"] is None:
            parts.append(f"“{label}” separates most at layer {best['layer']} ({evidence})")
        else:
            parts.append(f"“{label}” separates no more than permuted labels (at best {evidence})")
    return ([f"In the states, {listing(parts)}."] if parts else []) + undefined
