"""Words for a result that several models, or several of a model's contexts, each have a row for."""

from semlake.analysis.report.rows import Row, Rows, group, highest, lowest, mean, where
from semlake.analysis.report.slots import say
from semlake.analysis.report.wording import listing, varies

_MOST_NAMED = 2


def whose(rows: Rows, among: Rows = ()) -> str:
    """Names the rows' models, or counts them if they are many."""
    models, n = list(dict.fromkeys(row["model"] for row in rows)), len(group(among or rows, "model"))
    if len(models) <= _MOST_NAMED:
        return listing(models)
    return f"all {n} models" if len(models) == n else f"{len(models)} of the {n} models"


def extent(rows: Rows, value: str, form: str = "", *, is_explained: bool = False) -> str:
    """Returns a lone row's value with its interval, or else the mean with the range, so that it hides no row."""
    if not rows[1:]:
        return say(f"{{{value}:{form}}}{{{value}_interval:{form}}}", rows[0])
    numbers = mean(rows, value), lowest(rows, value)[value], highest(rows, value)[value]
    middle, low, high = (say(f"{{value:{form}}}", {"value": each}) for each in numbers)
    if low == high or not is_explained:
        return middle + f" (range {low} to {high})" * (low != high)
    by = listing([noun for column, noun in (("model", "model"), ("strategy", "context")) if varies(rows, column)])
    return f"{middle} ({low} to {high}, by {by})"


def told(rows: Rows, value: str, clear: Rows | None = None, form: str = "") -> Row:
    """Returns the slots of one sentence for all the judged rows. It is about the clear ones, if there are any.

    `whose` names their models, `extent` gives their value, and `but` is a sentence that names the other rows.
    """
    clear = where(rows, is_clear=True) if clear is None else clear
    own, rest = clear or rows, [row for row in rows if clear and row not in clear]
    names = []
    for same in group(rest, "model").values():
        is_whole = not where(own, model=same[0]["model"])
        names += [same[0]["model"]] if is_whole else [say("{model+strategy}", row, rows) for row in same]
    exceptions = listing(names, "or") if len(names) <= _MOST_NAMED else f"{len(rest)} of the {len(rows)} cases"
    but = f" That is not clear in {exceptions}." if rest else ""
    allowing = next((row["allowing"] for row in own if row["allowing"]), "")
    return own[0] | {"whose": whose(own, rows), "extent": extent(own, value, form), "but": but, "allowing": allowing}
