"""Ways to tell one result for several models, or for many subsets, in one sentence."""

from collections.abc import Callable, Iterator
from typing import Literal

from semlake.analysis.inputs.samples import named
from semlake.analysis.report.finding import Statement, Statements
from semlake.analysis.report.gate import Evidence, judge
from semlake.analysis.report.rows import Columns, Row, Rows, group, highest, lowest, mean, where
from semlake.analysis.report.slots import say
from semlake.analysis.report.wording import capitalized, count, listing, varies

Verdict = Literal["above", "below", "unclear", "untested"]
_MOST_NAMED = 3


def whose(rows: Rows, among: Rows = ()) -> str:
    """Names the rows' models, or counts them if they are many."""
    models, n = [model for (model,) in group(rows, "model") if model], len(group(among, "model"))
    if len(models) <= _MOST_NAMED:
        return listing(models)
    if not among:
        return count(len(models), "model")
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
    exceptions = listing(names, "or") if len(names) < _MOST_NAMED else f"{len(rest)} of the {len(rows)} cases"
    but = f" That is not clear in {exceptions}." if rest else ""
    allowing = next((row["allowing"] for row in own if row["allowing"]), "")
    return own[0] | {"whose": whose(own, rows), "extent": extent(own, value, form), "but": but, "allowing": allowing}


def strongest_label_first(query: str, strength: str) -> str:
    """Orders a query's rows so that the finding about each label comes before those about weaker ones."""
    return f"from ({query}) order by max({strength}) over (partition by label) desc, columns(*)"


def rejudged(evidence: Evidence, rows: Rows, per: Columns) -> list[Row]:
    """Judges the rows in smaller families, where their p-values already allow for the rest."""
    return [row for family in group(rows, per).values() for row in judge(evidence, family)]


def best_of_each_model(rows: Rows, value: str, pick: Callable[[Rows, str], Row] = highest) -> list[Row]:
    """A clear row comes before any other, and a tested one before an untested one."""
    models = group(rows, "model").values()
    return [pick(where(own, is_clear=True) or where(own, is_tested=True) or own, value) for own in models]


def by_verdict(evidence: Evidence, rows: Rows) -> Iterator[tuple[Verdict, list[Row]]]:
    def verdict(row: Row) -> Verdict:
        if not row["is_clear"]:
            return "unclear" if row["is_tested"] else "untested"
        rival = row[evidence.against] if isinstance(evidence.against, str) else evidence.against
        return "above" if row[evidence.value] > rival else "below"

    every: tuple[Verdict, ...] = ("above", "below", "unclear", "untested")
    return ((each, same) for each in every if (same := [row for row in rows if verdict(row) == each]))


def shared(sentence: str, rows: Rows, row: Row | None = None, **slots: object) -> Statement:
    """Returns a statement about the models of all these rows, which claims them if all are clear."""
    return Statement(
        sentence,
        (row or rows[0]) | slots,
        claims=rows if all(each["is_clear"] for each in rows) else (),
        whose=whose(rows),
        allowing=max((each["allowing"] for each in rows), key=len),
    )


def spread(rows: Rows, value: str, form: str = ".2f") -> str:
    """Returns the value of one row with its interval, or the range over several models."""
    if not rows[1:]:
        has_interval = f"{value}_low" in rows[0]
        return say(f"{{{value}:{form}}}" + f"{{{value}_interval:{form}}}" * has_interval, rows[0])
    low, high = (say(f"{{{value}:{form}}}", pick(rows, value)) for pick in (lowest, highest))
    return low if low == high else f"{low} to {high}"


def in_subsets(clause: str, rows: Rows, clear: Rows | None = None, ending: str = "") -> Statements:
    """Tells in how many of each model's tested subsets the clause holds. By default it does in the clear rows."""
    tested, clear = where(rows, is_tested=True), where(rows, is_clear=True) if clear is None else clear
    if not clear:
        if tested:
            opening = "For {whose}, it" if tested[0]["model"] else "It"
            sentence = f"{opening} is not clear in any subset that {clause}{{allowing}}."
            yield shared(sentence, [row | {"is_clear": False} for row in tested])
        return
    models: dict[str, list[str]] = {}
    for (model,), own in group(tested, "model").items():
        some, every = [subset for (subset,) in group(where(clear, model=model), "subset")], group(own, "subset")
        names = f" ({named(some)})" if 0 < len(some) < min(len(every), _MOST_NAMED + 1) else ""
        models.setdefault(f"{len(some) or 'none'} of {count(len(every), 'subset')}{names}", []).append(model)
    if len(models) > 1:
        tally = listing([f"{share} for {listing(own)}" for share, own in models.items()])
        yield shared(capitalized(f"{clause} in {{tally}}.{ending}"), clear, tally=tally)
    else:
        opening = "For {whose}, " * bool(clear[0]["model"])
        yield shared(capitalized(f"{opening}{clause} in {{tally}}.{ending}"), clear, tally=next(iter(models)))
