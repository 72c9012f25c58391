"""What the study was run on, and what it left out."""

from semlake.analysis.report.rows import Rows, group, highest, select
from semlake.analysis.report.topics import Statement, Statements, Table, Topic, say
from semlake.analysis.report.wording import count, listing
from semlake.analysis.steps.left_out import LeftOut

TOPIC = Topic(
    "Models and materials",
    "Which models, words and texts was the study run on, and what was left out?",
    steps=(LeftOut,),
    place=170,
)
_LEFT_OUT = """
    select source, model, condition, reason, if(item is null, 'word', 'text') as unit, count(*) as n,
        list(coalesce(item, word) order by item, word)[:8] as examples
    from left_out where study = $study
    group by all
    order by all
    """
TOPIC.method(
    LeftOut,
    "A word or text that had no state, no usable response or no entry in a reference was left out of the comparisons "
    "that needed it, and nothing was imputed.",
)


def _read_left_out(rows: Rows) -> str:
    row = highest(rows, "n")
    whose = f" of {row['model']}" if row["model"] else ""
    return f"The largest gap is {count(row['n'], row['unit'])}, in {say('{source+condition}', row, rows)}{whose}."


def _read_balance(rows: Rows) -> str:
    uneven = [f"“{label}”" for (label,), same in group(rows, "label").items() if len(group(same, "n_items")) > 1]
    return f"Classes differ in size for {listing(uneven)}." if uneven else "Every label's classes are equal in size."


def _read_audit(rows: Rows) -> str:
    worst = {flaw: max(row[f"n_{flaw}"] or 0 for row in rows) for flaw in ("empty", "duplicate", "cut", "short")}
    if found := [f"{n:,.0f} {flaw}" for flaw, n in worst.items() if n]:
        return f"For any one model and strategy, the flagged texts are at most {listing(found)}."
    return "No text was found empty, duplicate, cut or short."


TOPIC.show(
    "models",
    "Models",
    "A dash marks what is not known, as for an imported or served model. The CSV adds the commits.",
    """
    select model, id, family, step, architecture, n_parameters, n_layers, hidden_size,
        backend, dtype, "commit"
    from models where study = $study
    order by family, step, model
    """,
    lambda rows: f"The study has {count(len(rows), 'model')}.",
    Table(
        "model | id: Source | step | architecture: Type | n_parameters: Parameters | n_layers: Blocks | "
        "hidden_size: Width | dtype: Precision"
    ),
)
TOPIC.show(
    "left-out",
    "Words and texts left out",
    "Up to eight examples of each kind. The left_out table in the lake lists them all.",
    _LEFT_OUT,
    _read_left_out,
    Table("source | model | condition | reason: Why | n: Words or texts | examples", if_null={"model": "all"}),
)
TOPIC.show(
    "design-balance",
    "Balance of the design",
    "The texts in each class of each label.",
    select("design_balance", "label, value, n_items, share"),
    _read_balance,
    Table("label | value: Class | n_items | share"),
)
TOPIC.show(
    "text-audit",
    "Audit of the texts",
    "A cut text was longer than the model reads. A short answer ended before its window of tokens was full.",
    select("text_audit", "model, strategy, n_items, n_empty, n_duplicate, n_cut, n_short"),
    _read_audit,
    Table("model | strategy | n_items | n_empty: Empty | n_duplicate: Duplicate | n_cut: Cut | n_short: Short"),
)


@TOPIC.finding(
    f"select *, (select count(*) from items where study = $study) as n_all from ({_LEFT_OUT}) "
    "where source = 'target' and unit = 'text' and reason != 'blank'",
    per="n",
    rank=190,
)
def no_target(rows: Rows) -> Statements:
    yield Statement(
        "The target states of {whose} leave out {n} of the {n_all:text}, in which no target was found or seen.",
        rows[0],
        whose=listing([row["model"] for row in rows]),
    )
