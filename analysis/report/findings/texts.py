"""The findings of a study of labelled texts."""

from semlake.analysis.report.rows import Row, Source, defined, group, highest, lowest
from semlake.analysis.report.sections.probes import BEST_LAYERS
from semlake.analysis.report.wording import describe, is_significant, listing, name, number, p_value, reasons


def probes(source: Source) -> list[str]:
    rows = source.rows(BEST_LAYERS)
    sentences = []
    for (label, is_masked), same in sorted(group(rows, "label", "is_masked").items(), key=str):
        subject = f"With the instruction masked, “{label}”" if is_masked else f"The label “{label}”"
        if not (scored := defined(same, "f1")):
            sentences.append(f"{subject} could not be probed: {reasons(same)}.")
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
            f"{subject} {verdict}: the best macro-F1 is {number(best['f1'])} at layer {best['layer']}, "
            f"where chance is {number(best['chance'])}{test}."
        )
        detail = f"That score comes from this split: {setting}{_against_tokens(best)}."
        # The main finding stands alone, as one sentence.
        if len(sentences) == 1:
            sentences.append(detail)
        else:
            sentences[-1] += f" {detail}"
    return sentences


def _against_tokens(best: Row) -> str:
    if best["tokens_f1"] is None:
        return ""
    score = f". The generated words alone reach {number(best['tokens_f1'])}"
    return score + (", so the layer shows no more than they do" if best["tokens_f1"] >= best["f1"] else "")


def separation(source: Source) -> list[str]:
    rows = source.rows("select * from gdv where study = $study order by all")
    parts, undefined = [], []
    for (label,), same in sorted(group(rows, "label").items()):
        if not defined(same, "gdv"):
            undefined.append(f"GDV is undefined for “{label}”: {reasons(same)}.")
            continue
        best = lowest(same, "gdv")
        setting = [name(c, best[c]) for c in ("model", "strategy", "is_masked") if len(group(rows, c)) > 1]
        evidence = ", ".join([f"GDV {number(best['gdv'], 3)}", p_value(best["p_value"]), *setting])
        if is_significant(best) or best["p_value"] is None:
            parts.append(f"“{label}” separates most at layer {best['layer']} ({evidence})")
        else:
            parts.append(f"“{label}” separates no more than permuted labels (at best {evidence})")
    return ([f"In the states, {listing(parts)}."] if parts else []) + undefined
