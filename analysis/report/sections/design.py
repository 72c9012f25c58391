"""What the study was run on, and what it left out."""

from semlake.analysis.report.exhibits import Exhibit, Section
from semlake.analysis.report.rows import Rows, group, highest
from semlake.analysis.report.tables import Table
from semlake.analysis.report.wording import count, describe, listing

MODELS = Exhibit(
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
        {
            "model": "Model",
            "id": "Source",
            "step": "Step",
            "architecture": "Type",
            "n_parameters": "Parameters",
        }
        | {"n_layers": "Blocks", "hidden_size": "Width", "dtype": "Precision"}
    ),
)


def _read_left_out(rows: Rows) -> str:
    most = highest(rows, "n_words")
    source = describe(most, rows, "source", "condition", "model")
    return f"The largest gap is {count(most['n_words'], 'word')}, in {source}."


LEFT_OUT = Exhibit(
    "left-out",
    "Words left out",
    "Up to eight examples of each kind. The left_out table in the lake lists them all.",
    """
    select source, model, condition, reason, count(*) as n_words, list(word order by word)[:8] as examples
    from left_out where study = $study
    group by all
    order by all
    """,
    _read_left_out,
    Table(
        {"source": "Source", "model": "Model", "condition": "Condition", "reason": "Why"}
        | {"n_words": "Words", "examples": "Examples"},
        if_null={"model": "all"},
    ),
)


def _read_balance(rows: Rows) -> str:
    uneven = [f"“{label}”" for (label,), same in group(rows, "label").items() if len(group(same, "n_items")) > 1]
    return f"Classes differ in size for {listing(uneven)}." if uneven else "Every label's classes are equal in size."


BALANCE = Exhibit(
    "design-balance",
    "Balance of the design",
    "The texts in each class of each label.",
    """
    select label, value, n_items, share
    from design_balance where study = $study
    order by all
    """,
    _read_balance,
    Table({"label": "Label", "value": "Class", "n_items": "Texts", "share": "Share"}),
)

_FLAWS = {"n_empty": "Empty", "n_duplicate": "Duplicate", "n_cut": "Cut", "n_short": "Short"}


def _read_audit(rows: Rows) -> str:
    worst = {flaw.lower(): max(row[column] or 0 for row in rows) for column, flaw in _FLAWS.items()}
    found = [f"{n:,.0f} {flaw}" for flaw, n in worst.items() if n]
    if not found:
        return "No text was found empty, duplicate, cut or short."
    return f"Flagged texts, at most, for one model and strategy: {listing(found)}."


TEXT_AUDIT = Exhibit(
    "text-audit",
    "Audit of the texts",
    "A cut text was longer than the model reads. A short answer ended before its window of tokens was full.",
    """
    select model, strategy, n_items, n_empty, n_duplicate, n_cut, n_short
    from text_audit where study = $study
    order by all
    """,
    _read_audit,
    Table({"model": "Model", "strategy": "Strategy", "n_items": "Texts"} | _FLAWS),
)

DESIGN = Section(
    "design",
    "Models and materials",
    "What the study was run on.",
    (MODELS, LEFT_OUT, BALANCE, TEXT_AUDIT),
)
