"""How a measure of the texts differs between the levels of their factors."""

from math import floor, log10

from semlake.analysis.report.charts import Interaction
from semlake.analysis.report.rows import Row, Rows, Source, group, highest, lowest, select, where
from semlake.analysis.report.several import by_verdict, in_subsets, rejudged, shared, spread
from semlake.analysis.report.topics import Evidence, Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import capitalized, count, listing
from semlake.analysis.stats.effects import FEWEST_FOR_WELCH, MOST_EXACT, N_FLIPS
from semlake.analysis.steps.effects import Effects
from semlake.lake.schemas.raw import DEFAULT_CONDITION

_MOST_TOLD, _MOST_DRAWN = 3, 12
TOPIC = Topic(
    "Effects",
    "Do the conditions change what the model does? The texts differ in one or more planned ways, called factors. An "
    "effect is the difference that one factor makes, and an interaction is how far one factor changes another's "
    "effect.",
    steps=(Effects,),
    place=15,
)


def _method(source: Source) -> str:
    rows = source.rows(select("effects", "distinct test, unit, subset is not null as is_subset"))
    parts = {
        "For each effect, the measure was averaged within each cell of each group of texts, and a group that lacked a "
        "cell was left out.": where(rows, unit="group"),
        "For an effect that named no groups, each text was its own group.": where(rows, unit="text"),
        "A main effect was a level less the factor's first, averaged with equal weights over the other factors, and an "
        "interaction was a difference of such differences.": True,
        "Where every factor varied within groups, a contrast had a 95% t interval over the groups, and a two-sided "
        f"p-value from flipping the signs of the groups' contrasts: in every way for up to {MOST_EXACT} groups, and in "
        f"{N_FLIPS:,} random ways for more.": where(rows, test="sign_flip"),
        "Where a factor varied between groups, a contrast had Welch's interval and test, and a claim rested on the "
        "larger of that p-value and Student's.": where(rows, test="welch"),
        "The p-values of an effect's contrasts in one model were corrected by Holm's method (Holm, 1979), and the "
        "intervals were not.": True,
        "The subsets were corrected together, apart from the whole.": where(rows, is_subset=True),
    }
    return " ".join(text for text, applies in parts.items() if applies)


TOPIC.method(
    Effects,
    _method,
    'Holm (1979). "A Simple Sequentially Rejective Multiple Test Procedure". Scandinavian Journal of Statistics, '
    "6(2), 65–70.",
)
_EFFECTS = """
    select * exclude (study, is_complete),
        if(is_clear, 'clear', coalesce('no test: ' || reason, 'not clear')) as verdict
    from effects where study = $study
    order by name, model, condition, subset nulls first, len(factors), term, contrast
    """
_CONTRASTS = f"""
    select *, reason as doubt, concat(
        '“', name, '”', ' for ' || model, ' under “' || nullif(condition, '{DEFAULT_CONDITION}') || '”',
        ' in “' || subset || '”'
    ) as title
    from ({_EFFECTS}) where subset is"""
_CONTRAST = Evidence("the effect {title}", "estimate", n="n", least=0, sign=0, p_value="p_adjusted")
"""The step says if its own test has too few groups. That depends on the contrasts: six are enough for one."""
_OURS = ("item", "model", "condition", "measure", "value")


def _form(*values: float | None) -> str:
    """Returns a format that shows two digits of the largest value, and at least two decimals."""
    largest = max(abs(value or 0) for value in values)
    return f".{min(8, max(2, 1 - floor(log10(largest)))) if largest else 2}f"


def _read_cells(rows: Rows) -> str:
    rows = where(rows, part="all texts") or rows
    low, high = lowest(rows, "mean"), highest(rows, "mean")
    form = _form(high["mean"] - low["mean"])
    if low["mean"] == high["mean"]:
        return f"The mean {low['quantity']} is {low['mean']:{form}} in every cell."
    ends = (say(f"{{mean:{form}}} in the cell {{cell+model+condition+part}}", row, rows) for row in (low, high))
    return f"The mean {low['quantity']} runs from {' to '.join(ends)}."


# Models are ranked from the last, so that those of a watched model are its newest dates.
TOPIC.show(
    "cell-means",
    "Cell means",
    "A cell is one level of each factor, and each bar is the 95% interval of its own mean. Where levels are compared "
    "within groups, bars can overlap although "
    f"the difference is clear, so judge by the contrasts. At most {_MOST_DRAWN} models, conditions and subsets are "
    "drawn, and the table cell_means has them all.",
    f"""
    select quantity, model, condition, coalesce('“' || subset || '”', 'all texts') as part, cell, factors, levels,
        places, factors[3] || ': ' || levels[3] as panel, mean, mean_low, mean_high, n, unit,
        min(n) filter (n > 0) over (partition by model, condition, subset) as fewest,
        if(n = 0, 'no ' || unit || ' of this cell is complete', null) as reason
    from cell_means where study = $study and name = $name
    qualify dense_rank() over (order by subset nulls first, model desc, condition) <= {_MOST_DRAWN}
    order by model, condition, subset nulls first, places
    """,
    _read_cells,
    Interaction("mean", blocks="model+condition+part", panels="panel"),
    each="select distinct name from cell_means where study = $study order by all",
    evidence=Evidence(
        "the cells of {part+model+condition}", "mean", n="fewest", unit="independent value", least=FEWEST_FOR_WELCH
    ),
)
TOPIC.show(
    "effects",
    "Contrasts",
    "A contrast is a level less its factor's first, or a difference between such differences. "
    "Each estimate has its own 95% interval. The corrected p allows for the number of contrasts. A contrast is clear "
    "if that is at most 0.05 and the interval does not hold zero. One that is not clear may still be there. "
    "No finding rests on one with no test, and the findings also allow for the number of models.",
    _EFFECTS,
    lambda rows: f"The table has {count(len(rows), 'contrast')}.",
    Table(
        "name | model | condition | subset | contrast | estimate | p_adjusted: Corrected p | n: n | "
        "n_left_out: Left out | verdict",
        if_null={"subset": "all texts"},
        settings="name+model",
    ),
)
TOPIC.show(
    "tidy-table",
    "A tidy table for R",
    "It has a row for each text, model and condition, with the texts' own columns and the measure as value. Incomplete "
    "groups are in it too. The file is under “SQL and files”.",
    f"""
    select {", ".join(f"measured.{name} as ${name}_as" for name in _OURS)},
        unnest(from_json(to_json(map_concat(map {{'text': text}}, labels)), $columns))
    from effect_values as measured join items using (study, item)
    where study = $study and measured.measure = $measure
    order by measured.model, measured.condition, measured.item
    """,
    lambda rows: f"The table has {count(len(rows), 'row')}, for a mixed model or a figure of your own.",
    None,
    # A user's column keeps its name, so ours gives way.
    each=f"""
    with own as (
        select list(name order by name) as names
        from (select unnest(map_keys(labels)) as name from items where study = $study union select 'text')
        where name != ''
    )
    select distinct measure, to_json(map(names, repeat(['varchar'], len(names))))::varchar as columns,
        {", ".join(f"if('{name}' in names, 'semlake_{name}', '{name}') as {name}_as" for name in _OURS)}
    from effect_values, own where study = $study order by measure
    """,
)


@TOPIC.finding(f"{_CONTRASTS} null", evidence=_CONTRAST, per="name", rank=15)
def contrasts(rows: Rows) -> Statements:
    """The p-values already allow for a model's contrasts, so only the models are left to allow for."""
    rows = rejudged(_CONTRAST, rows, "condition+term+contrast")
    every = group(rows, "condition+term+contrast").values()
    found = [(verdict, same) for own in every for verdict, same in by_verdict(_CONTRAST, own)]
    clear = sorted((same for _, same in found if same[0]["is_clear"]), key=lambda same: same[0]["p_adjusted"])
    unclear = [same for verdict, same in found if verdict == "unclear"]
    # An interaction qualifies the main effects, so the clearest one comes first.
    first = next((same for same in clear if same[0]["factors"][1:]), [])
    told = [first] * bool(first) + [same for same in clear[:_MOST_TOLD] if same is not first]
    for same in told:
        claim = _claim(same)
        claim.is_aside = bool(first) and set(same[0]["factors"]) < set(first[0]["factors"])
        yield claim
        yield from map(_summary, same)
        yield from _strictly(same)
    yield from map(_unclear, unclear[:_MOST_TOLD])
    more = {"clear": len(clear) - len(told), "unclear": len(unclear[_MOST_TOLD:])}
    if parts := [count(n, f"more {kind} result") for kind, n in more.items() if n]:
        yield Statement("The table of contrasts has {parts} of “{name}”.", rows[0], parts=listing(parts))


def _about(rows: Rows, sentence: str, **slots: object) -> Statement:
    """Begins a sentence with the models and the condition, unless they are factors."""
    parts = ["for {whose}"] * bool(rows[0]["model"]) + [_under(rows[0]).strip()]
    opening = " ".join(filter(None, parts))
    return shared(capitalized(f"{opening}, {sentence}" if opening else sentence), rows, None, **slots)


def _under(row: Row) -> str:
    return " under the condition “{condition}”" * (row["condition"] not in (None, DEFAULT_CONDITION))


def _claim(rows: Rows) -> Statement:
    """Takes one contrast in the models in which it has one sign."""
    row, last = rows[0], len(rows[0]["factors"]) - 1
    slots = {f"{kind}{i}": value for kind in ("factors", "levels", "baselines") for i, value in enumerate(row[kind])}
    form = _form(*(each["estimate"] for each in rows))
    size = spread([{"size": abs(each["estimate"])} for each in rows], "size", form)
    change = f"is {size} {'higher' if row['estimate'] > 0 else 'lower'}"
    claim = (
        f"the {{quantity}} {change}{' on average' * bool(row['averaged_over'])} when {{factors0}} is “{{levels0}}” "
        "than when it is “{baselines0}”",
        "the effect of {factors0} on the {quantity} depends on {factors1}: “{levels0}” less “{baselines0}” "
        f"{change} with “{{levels1}}” than with “{{baselines1}}”",
        "the interaction of {factors0} and {factors1} in the {quantity} depends on {factors2}: "
        f"({{levels0}} - {{baselines0}}) x ({{levels1}} - {{baselines1}}) {change} with “{{levels2}}” than with "
        "“{baselines2}”",
    )[last]
    least, most = sorted(abs(row[end] or 0) for end in ("estimate_low", "estimate_high"))
    grounds = [f"95% interval {least:{form}} to {most:{form}}"] * (row["estimate_low"] is not None)
    grounds += ["corrected " * (row["n_contrasts"] > 1) + "{p_value}"]
    ending = "" if rows[1:] else f" ({'; '.join(grounds)})"
    return _about(rows, f"{claim}{ending}.", **slots, p_value=row["p_adjusted"])


def _strictly(rows: Rows) -> Statements:
    for row in rows:
        form = _form(row["estimate"])
        if row["strict_estimate"] is None:
            ending = "too few answers are left to compute the contrast {contrast} without the repaired ones."
        elif format(row["strict_estimate"], form) != format(row["estimate"], form):
            ending = f"the contrast {{contrast}} is {{strict_estimate:{form}}} without repaired answers, and "
            ending += f"{{estimate:{form}}} with them."
        else:
            continue
        yield _about([row], ending)


def _summary(row: Row) -> Statement:
    form = _form(row["estimate"])
    result = f"{{estimate:{form}}}{{estimate_interval:{form}}}"
    summary = ("{measure}: {contrast}" + _under(row), result, f"0 with no effect, in {{n:{row['unit']}}}")
    return Statement("", row, summary=summary, whose=row["model"] or "the models")


def _unclear(rows: Rows) -> Statement:
    form = _form(*(row[end] for row in rows for end in ("estimate", "estimate_low", "estimate_high")))
    kind = "interaction" if rows[0]["factors"][1:] else "contrast"
    ends = [(row["estimate_low"] or 0) * (row["estimate_high"] or 0) for row in rows if row["n_contrasts"] > 1]
    allowing = ", once the number of contrasts is allowed for" if max(ends, default=0) > 0 else "{allowing}"
    sentence = f"the {kind} {{contrast}} in the {{quantity}} is not clear{allowing}: it is {{size}}."
    return _about(rows, sentence, size=spread(rows, "estimate", form))


@TOPIC.finding(f"{_CONTRASTS} not null", evidence=_CONTRAST, per="name+condition", rank=15)
def subsets(rows: Rows) -> Statements:
    rows = rejudged(_CONTRAST, rows, "subset+term+contrast")
    contrasts = [same for same in group(rows, "term+contrast").values() if where(same, is_clear=True)]
    if not contrasts:
        yield from in_subsets("a contrast of “{name}” differs from zero" + _under(rows[0]), rows)
    for same in contrasts[:_MOST_TOLD]:
        caveat = " The subsets were not tested against each other." * (len(group(same, "subset")) > 1)
        for side, clear in by_verdict(_CONTRAST, where(same, is_clear=True)):
            clause = f"the contrast {{contrast}} in the {{quantity}}{_under(same[0])} is {side} zero"
            yield from in_subsets(clause, same, clear, caveat)
            caveat = ""


@TOPIC.finding(select("effects", "distinct name, model, unit, n_left_out, n_unplaced", "subset is null"), per="name")
def left_out(rows: Rows) -> Statements:
    for same in group(rows, "n_left_out+n_unplaced").values():
        row, models = same[0], [each["model"] for each in same if each["model"]]
        lost = [f"{{n_left_out:{row['unit']}}} that lacked a value"] * bool(row["n_left_out"])
        lost += ["{n_unplaced:text} with no level or no group"] * bool(row["n_unplaced"])
        if lost:
            opening = "For {models}, " * bool(models)
            yield Statement(f"{opening}“{{name}}” leaves out {listing(lost)}.", row, models=models)
