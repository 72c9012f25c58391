"""How a measure of the texts differs between the levels of their factors."""

from math import floor, log10

from semlake.analysis.report.charts import Interaction
from semlake.analysis.report.rows import Row, Rows, group, highest, lowest, where
from semlake.analysis.report.topics import Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import capitalized, count, listing
from semlake.analysis.stats.effects import MOST_EXACT, N_FLIPS
from semlake.analysis.steps.effects import Effects
from semlake.lake.schemas.raw import DEFAULT_CONDITION

_MOST_TOLD, _MOST_DRAWN = 3, 12
TOPIC = Topic(
    "Effects",
    "Do the conditions change what the model does? "
    "The texts differ in one or more factors, and a cell is one level of each. A main effect is a level less the "
    "factor's first, averaged over the other factors. An interaction says how far one factor changes another's effect.",
    steps=(Effects,),
    place=15,
)
TOPIC.method(
    Effects,
    "For each effect, the measure was averaged within each cell of each group of texts, and a group that "
    "lacked a cell was left out. Where no groups were named, each text was its own. A main effect is a level less the "
    "factor's first, averaged with equal weights over the other factors, and an interaction is a difference of such "
    "differences. Where every factor varied within groups, a contrast has a 95% t interval over the groups, and a "
    f"two-sided p-value from flipping the signs of the groups' contrasts: in every way for up to {MOST_EXACT} groups, "
    f"and in {N_FLIPS:,} random ways for more. Otherwise it has Welch's interval and test, with the groups as "
    "independent observations, and a claim rests on the larger of that p-value and Student's. The p-values of an "
    "effect's contrasts in one model were corrected by Holm's method, with the whole and its subsets as separate "
    "families. The intervals were not corrected.",
)
_EFFECTS = """
    select * exclude (study, is_complete),
        if(is_clear, 'clear', coalesce('no test: ' || reason, 'not clear')) as verdict
    from effects where study = $study
    order by name, model, condition, subset nulls first, len(factors), term, contrast
    """
_SIDES = {"above": 1, "below": -1}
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
    "Each bar is the 95% interval of its own mean. Where levels are compared within groups, bars can overlap although "
    f"the difference is clear, so judge by the contrasts. At most {_MOST_DRAWN} models, conditions and subsets are "
    "drawn, and the table cell_means has them all.",
    f"""
    select quantity, model, condition, coalesce('“' || subset || '”', 'all texts') as part, cell, factors, levels,
        places, factors[3] || ': ' || levels[3] as panel, mean, mean_low, mean_high, n, unit,
        if(n = 0, 'no ' || unit || ' of this cell is complete', null) as reason
    from cell_means where study = $study and name = $name
    qualify dense_rank() over (order by subset nulls first, model desc, condition) <= {_MOST_DRAWN}
    order by model, condition, subset nulls first, places
    """,
    _read_cells,
    Interaction("mean", blocks="model+condition+part", panels="panel"),
    each="select distinct name from cell_means where study = $study order by all",
)
TOPIC.show(
    "effects",
    "Contrasts",
    "Each estimate has its own 95% interval. The corrected p allows for the number of contrasts. A contrast is clear "
    "if that is at most 0.05 and the interval does not hold zero. One that is not clear may still be there.",
    _EFFECTS,
    lambda rows: f"Clear: {len(where(rows, is_clear=True)):,} of {count(len(rows), 'contrast')}.",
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


@TOPIC.finding(_EFFECTS, per="name+model+condition", rank=15)
def contrasts(rows: Rows) -> Statements:
    whole, parts = where(rows, subset=None), [row for row in rows if row["subset"] is not None]
    clear = sorted(where(whole, is_clear=True), key=lambda row: row["p_adjusted"])
    # An interaction qualifies the main effects, so the clearest one is always told.
    interactions = [row for row in clear if row["factors"][1:]]
    told = [row for place, row in enumerate(clear) if place < _MOST_TOLD or row in interactions[:1]]
    yield from map(_claim, told)
    if n_more := len(clear) - len(told):
        yield _about(rows, "“{name}” has {n_more:further clear contrast} in the table.", n_more=n_more)
    if unclear := where(whole, is_clear=False, reason=None):
        yield _unclear(unclear)
    for (reason,), same in group(whole, "reason").items():
        if reason:
            yield _about(same, "nothing can be claimed about the {quantity} in “{name}”, because {reason}.")
    yield from _subsets(parts)
    lost = [f"{{n_left_out:{whole[0]['unit']}}} that lacked a value"] * bool(whole[0]["n_left_out"])
    lost += ["{n_unplaced:text} with no level or no group"] * bool(whole[0]["n_unplaced"])
    if lost:
        yield _about(whole, f"“{{name}}” leaves out {listing(lost)}.")


def _about(rows: Rows, sentence: str, summary: tuple[str, ...] = (), **slots: object) -> Statement:
    """Begins a sentence with the model and the condition, unless they are factors."""
    row = rows[0]
    parts = ["for {model}"] * bool(row["model"])
    parts += ["under the condition “{condition}”"] * _is_varied(row)
    whole = capitalized(", ".join(filter(None, [" ".join(parts), sentence])))
    return Statement(whole, row | slots, summary=summary)


def _claim(row: Row) -> Statement:
    form, n_factors = _form(row["estimate"]), len(row["factors"])
    slots = {f"{kind}{i}": value for kind in ("factors", "levels", "baselines") for i, value in enumerate(row[kind])}
    last = n_factors - 1
    change = (
        f"is {'higher' if row['estimate'] > 0 else 'lower'} when {{factors{last}}} is “{{levels{last}}}” than when it "
        f"is “{{baselines{last}}}”"
    )
    claim = (
        f"the {{quantity}} {change}",
        f"the effect of {{factors0}} on the {{quantity}} depends on {{factors1}}: “{{levels0}}” less “{{baselines0}}” "
        f"{change}",
        "the interaction of {factors0} and {factors1} in the {quantity} depends on {factors2}: how much “{levels0}” "
        f"less “{{baselines0}}” rises from “{{baselines1}}” to “{{levels1}}” {change}",
    )[last]
    evidence = [f"95% interval {{least:{form}}} to {{most:{form}}}"] * (row["estimate_low"] is not None)
    evidence += ["{p_value}" + ", corrected for {n_contrasts:contrast}" * (row["n_contrasts"] > 1)]
    evidence += [f"{{n:{row['unit']}}}"]
    averaged = " on average over the levels of {averaged_over}" * bool(row["averaged_over"])
    least, most = sorted(abs(row[end] or 0) for end in ("estimate_low", "estimate_high"))
    return _about(
        [row],
        f"{claim}, by {{size:{form}}}{averaged} ({'; '.join(evidence)}).{_strictly(row, form)}",
        _summary(row),
        **slots | {"size": abs(row["estimate"]), "least": least, "most": most, "p_value": row["p_adjusted"]},
    )


def _strictly(row: Row, form: str) -> str:
    if row["strict_estimate"] is None:
        return " Without repaired answers, too few are left to compute this."
    if format(row["strict_estimate"], form) == format(row["estimate"], form):
        return ""
    return f" Without repaired answers, the contrast is {{strict_estimate:{form}}} in place of {{estimate:{form}}}."


def _summary(row: Row) -> tuple[str, str, str]:
    form = _form(row["estimate"])
    whose = " in {model+condition}" if row["model"] else " under “{condition}”" * _is_varied(row)
    return "{measure}: {contrast}" + whose, f"{{estimate:{form}}}{{estimate_interval:{form}}}", "0 with no effect"


def _is_varied(row: Row) -> bool:
    return row["condition"] not in (None, DEFAULT_CONDITION)


def _unclear(rows: Rows) -> Statement:
    form = _form(*(row[end] for row in rows for end in ("estimate_low", "estimate_high")))
    told = [
        say(f"{'the interaction ' * bool(row['factors'][1:])}{{contrast}} is {{estimate:{form}}}", row)
        + say(f"{{estimate_interval:{form}}}", row)
        for row in rows[:_MOST_TOLD]
    ]
    told += [f"{len(rows) - _MOST_TOLD} more are in the table of contrasts"] * (len(rows) > _MOST_TOLD)
    corrected = ", once the number of contrasts is allowed for" * (rows[0]["n_contrasts"] > 1)
    subject = "these contrasts of the {quantity} are" if rows[1:] else "this contrast of the {quantity} is"
    return _about(rows, f"{subject} not clearly different from zero{corrected}: {{told}}.", told=listing(told))


def _subsets(rows: Rows) -> Statements:
    if not rows:
        return
    clear, n_subsets = group(where(rows, is_clear=True), "term+contrast"), len(group(rows, "subset"))
    for same in list(clear.values())[:_MOST_TOLD]:
        sides = {side: [row for row in same if row["estimate"] * sign > 0] for side, sign in _SIDES.items()}
        told = listing([f"{side} zero in {_named(own)}" for side, own in sides.items() if own])
        sentence = "the contrast {contrast} of the {quantity} is clearly {told}."
        caveat = " The {n_subsets} subsets were not tested against each other." * (n_subsets > 1)
        yield _about(same, sentence + caveat, told=told, n_subsets=n_subsets)
    if not clear and where(rows, reason=None):
        yield _about(rows, "no contrast of the {quantity} is clear within a subset of “{name}”.")
    if untested := [same[0] for same in group(rows, "subset").values() if not where(same, reason=None)]:
        sentence = "“{name}” could not be tested in {told}" + (". In “{subset}”," if untested[1:] else ", because")
        yield _about(untested, sentence + " {reason}.", told=_named(untested))


def _named(rows: Rows) -> str:
    return count(len(rows), "subset") if rows[4:] else listing([f"“{row['subset']}”" for row in rows])
