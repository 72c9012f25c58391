"""The command that shows how a study's answers were read."""

import shutil
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer, secho

from semlake.cli.options import LakeOption, NameArgument, open_store

if TYPE_CHECKING:
    from semlake.lake.contents import Contents
    from semlake.lake.sealed import Document
    from semlake.lake.sql import Snapshot

app = Typer()
USUAL_SAMPLE, LARGEST_SAMPLE = 30, 1000
WIDEST_TEXT, SHORTEST_EXAMPLE, NARROWEST_HEADING = 120, 24, 6


@app.command()
def audit(
    name: NameArgument,
    lake: LakeOption = None,
    sample: Annotated[
        int | None,
        Option(min=1, max=LARGEST_SAMPLE, help="Show so many repaired answers instead, with prompts and readings."),
    ] = None,
    rule: Annotated[str | None, Option(help="Sample the answers of one repair rule, or reason for rejection.")] = None,
) -> None:
    """Show compliance, repairs, rejections and bias, with examples."""
    from semlake.flows.tables.build import build_lake
    from semlake.lake.contents import Contents
    from semlake.lake.sql import Snapshot

    store = open_store(lake)
    store.study(name)
    build_lake(store, [name])
    study, tables = Contents.load(store, name), Snapshot.of_study(store, name)
    if sample is None and rule is None:
        _print_audit(study, tables)
    else:
        _print_sample(study, tables, sample or USUAL_SAMPLE, rule)


def _print_audit(study: "Contents", tables: "Snapshot") -> None:
    from semlake.analysis.audit import audit

    if any(row["is_text"] for row in study.series):
        skipped = ", ".join(study.description.skip_repairs)
        _print_paragraph(
            "Written answers are read twice. The strict reading follows the paper's rule, and the repaired one "
            f"recovers what the model plainly meant. This study counts the {study.description.count_with} reading."
            + (f" It skips these repair rules: {skipped}." if skipped else "")
        )
    else:
        _print_paragraph("This study has no written answers, so none was judged or repaired.")
    for section, rows in audit(tables, study.name):
        secho(f"\n{section.title}", bold=True)
        _print_paragraph(section.explanation)
        _print_table(rows)


def _print_table(rows: list["Document"]) -> None:
    """Each row keeps to one line. Headings wrap, and an example takes the room that the terminal has left."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from semlake.analysis.stats.strings import LONGEST_WORD_SHOWN
    from semlake.cli.output import UNLIMITED_WIDTH, cell

    table, room = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)), _width()
    columns = {name: [cell(_entry(row, name)) for row in rows] for name in rows[0] if name != "condition"}
    for name, cells in columns.items():
        if name in ("example", "response"):
            longest = max(room, SHORTEST_EXAMPLE) if name == "example" else LONGEST_WORD_SHOWN
            for each in cells:
                each.truncate(longest, overflow="ellipsis")
        width = max(*(each.cell_len for each in cells), *map(len, name.split()), min(len(name), NARROWEST_HEADING))
        is_text = any(isinstance(row[name], str) for row in rows)
        table.add_column(name, width=width, justify="left" if is_text else "right")
        room -= width + 2
    for line in zip(*columns.values(), strict=True):
        table.add_row(*line)
    Console(width=UNLIMITED_WIDTH).print(table)


def _entry(row: "Document", name: str) -> str:
    from semlake.analysis.stats.strings import shortened
    from semlake.lake.schemas.raw import DEFAULT_CONDITION

    value = row[name]
    if name in ("paradigm", "part") and row["condition"] not in (None, DEFAULT_CONDITION):
        return f"{value} ({row['condition']})"
    return "-" if value is None else shortened(value) if isinstance(value, str) else f"{value:,}"


def _width() -> int:
    return min(shutil.get_terminal_size((WIDEST_TEXT, 0)).columns, WIDEST_TEXT)


def _print_paragraph(text: str) -> None:
    print(textwrap.fill(text, _width()))


def _print_sample(study: "Contents", tables: "Snapshot", n: int, rule: str | None) -> None:
    from semlake.analysis.audit import sample
    from semlake.cli.output import cell

    answers = sample(tables, study.name, n, rule)
    for number, answer in enumerate(answers, start=1):
        series = ", ".join(answer[each] for each in ("model", "paradigm", "condition"))
        title = f"{number} of {len(answers)}: {series}, trial {answer['trial_id']}, attempt {answer['attempt']}"
        secho(cell(title).plain, bold=True)
        for label, text in _shown(answer, study.used_identity):
            # Each line begins with a bar, so that a model's text never passes for a label.
            for place, line in enumerate(text.split("\n")):
                print(f"{'' if place else label:>8} | {cell(line).plain}")
        print()
    if not answers:
        print(f"{rule} applies to no answer of this study." if rule else "No answer of this study was repaired.")


def _shown(answer: "Document", identity: "Document") -> Iterator[tuple[str, str]]:
    from semlake.analysis.stats.strings import shortened

    if answer["item"] is not None:
        yield "item", answer["item"]
    if answer["option_names"]:
        spellings = zip(answer["option_names"], answer["candidates"], strict=True)
        yield "options", ", ".join(repr(own) if own == name else f"{own!r} for {name}" for name, own in spellings)
    if answer["template"] is not None:
        if system_prompt := identity.get(f"models.{answer['model']}.system_prompt"):
            yield "system", system_prompt
        yield "prompt", _prompt(answer)
    elif answer["cue"] is not None:
        yield "cue", answer["cue"]
    yield "answer", "(imported as separate words)" if answer["output"] is None else shortened(answer["output"])
    for reading, failure in (("strict", "failure_reason"), ("repaired", "repaired_failure_reason")):
        words = [word for word in answer["words"] if word["reading"] == reading]
        verdict = f"fails as {answer[failure]}" if answer[failure] else "complies"
        yield reading, f"{', '.join(map(_word, words)) or 'no words'}; {verdict}"
    yield from (("rule", rule) for rule in dict.fromkeys(word["repair"] for word in answer["words"]) if rule)


def _prompt(answer: "Document") -> str:
    from semlake.analysis.stats.strings import shortened
    from semlake.extract.paradigms.asking import prompt_of

    return prompt_of(answer["template"], answer["items"], answer, shortened(answer["latest_answer"] or ""))


def _word(word: "Document") -> str:
    from semlake.analysis.stats.strings import LONGEST_WORD_SHOWN, shortened

    text = repr(shortened(word["response"], LONGEST_WORD_SHOWN))
    return f"{text} (rejected: {word['reject_reason']})" if word["reject_reason"] else text
