"""What no finding and no verdict may rest on."""

from collections.abc import Callable

from semlake.analysis.layers import ALL_DOMINATED
from semlake.analysis.report.gate import LEAST_UNITS
from semlake.analysis.report.rows import Row, Rows, Source

DATES_IN_VIEW = 3
EARLIER_DATES = f"""
    select model from models where study = $study and date is not null
    qualify count_if(model not in (
        select model from completeness where study = $study and not is_complete and model is not null
    )) over (
        partition by replace(model, date, '') order by date desc rows between unbounded preceding and 1 preceding
    ) >= {DATES_IN_VIEW}"""
"""Only complete dates push earlier ones out of view, so that weeks without answers hide nothing."""
LEFT_OUT_OF_MEANS = "Untrained twins, answers that are too noisy, and dominated layers are left out."
TWINS = "select model from models where study = $study and twin_of is not null"
_MEASURED = "(select model from reliability where study = $study)"


def admitted(source: Source, query: str) -> list[Row]:
    """Returns the rows that findings and verdicts may use. An untrained twin is a control, and never a subject."""
    return _without(source.rows(TWINS), in_view(source, source.rows(query)), "model", "other_model")


def subjects(source: Source) -> list[str]:
    """Returns the models, and the groups of people, that the findings are about."""
    return [row["model"] for row in admitted(source, "select model from models where study = $study order by all")]


def in_view(source: Source, rows: Rows) -> list[Row]:
    """Leaves out a watched model's earlier dates, which would bury the newest."""
    return _without(source.rows(EARLIER_DATES), rows, "model", "subject", "behavior_model")


def _without(models: Rows, rows: Rows, *columns: str) -> list[Row]:
    labels = {row["model"] for row in models}
    return [row for row in rows if labels.isdisjoint(map(row.get, columns))]


def is_dominated(table: str, is_masked: str = "false", prefix: str = "") -> str:
    """Returns SQL that says so of a row's layer. `prefix` begins the names of its columns of model and layer."""
    return f"""exists (
        from layer_spread as spread where spread.is_dominated and coalesce(spread.is_masked, false) = {is_masked}
            and (spread.study, spread.model, spread.strategy, spread.layer)
                = ({table}.study, {table}.{prefix}model, {table}.strategy, {table}.{prefix}layer)
    )"""


def marked(table: str, is_masked: str = "false") -> str:
    """Returns SQL for a table with one more column, `is_dominated`. A chart of lines marks the rows that have it."""
    return f"(select *, {is_dominated(table, is_masked)} as is_dominated from {table}) as {table}"


def undominated(table: str) -> str:
    """Returns SQL for a table without its dominated layers, of which a mean may then be taken."""
    return f"(from {table} where not {is_dominated(table)}) as {table}"


def may_be_averaged(value: str) -> str:
    """Returns SQL for the rows about a `reference` that pass the gate, and are of no twin. Undefined values stay."""
    return f"""({value} is null or n_words >= {LEAST_UNITS}) and ({is_reliable("reference")})
        and model not in ({TWINS})"""


def unmarked(reading: Callable[[Rows], str]) -> Callable[[Rows], str]:
    """Makes a figure's reading pass over the marked rows."""

    def read(rows: Rows) -> str:
        sound = [row for row in rows if not row["is_dominated"]]
        return reading(sound) if sound else f"Nothing can be read from this, since {ALL_DOMINATED}."

    return read


def is_reliable(paradigm: str, model: str = "model", condition: str = "condition") -> str:
    """Takes and returns SQL. It is true of a reference that is no behaviour, and null if reliability is missing."""
    return f"""case when {condition} is null then true
        when {model} in {_MEASURED} then ({model}, {paradigm}, {condition}) not in (
            select (model, paradigm, condition) from reliability where study = $study and is_too_noisy
        ) end"""
