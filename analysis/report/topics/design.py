"""What the study was run on, and what it left out."""

from semlake.analysis.report.readings import about
from semlake.analysis.report.rows import Rows, group, highest, select
from semlake.analysis.report.topics import Table, Topic
from semlake.analysis.report.wording import count, listing
from semlake.analysis.steps.left_out import LeftOut

TOPIC = Topic("Models and materials", "What the study was run on.", steps=(LeftOut,), place=170)


def _read_balance(rows: Rows) -> str:
    uneven = [f"“{label}”" for (label,), same in group(rows, "label").items() if len(group(same, "n_items")) > 1]
    return f"Classes differ in size for {listing(uneven)}." if uneven else "Every label's classes are equal in size."


def _read_audit(rows: Rows) -> str:
    worst = {flaw: max(row[f"n_{flaw}"] or 0 for row in rows) for flaw in ("empty", "duplicate", "cut", "short")}
    if found := [f"{n:,.0f} {flaw}" for flaw, n in worst.items() if n]:
        return f"Flagged texts, at most, for one model and strategy: {listing(found)}."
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
    lambda rows: f"{count(len(rows), 'model')} of {count(len(group(rows, 'family')), 'family', 'families')}.",
    Table(
        "model | id: Source | step | architecture: Type | n_parameters: Parameters | n_layers: Blocks | "
        "hidden_size: Width | dtype: Precision"
    ),
)
TOPIC.show(
    "left-out",
    "Words left out",
    "Up to eight examples of each kind. The left_out table in the lake lists them all.",
    """
    select source, model, condition, reason, count(*) as n_words, list(word order by word)[:8] as examples
    from left_out where study = $study
    group by all
    order by all
    """,
    about(lambda rows: highest(rows, "n_words"), "The largest gap is {n_words:word}, in {source+condition+model}."),
    Table("source | model | condition | reason: Why | n_words: Words | examples", if_null={"model": "all"}),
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
