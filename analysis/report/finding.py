"""How the rows of a query become the report's findings, the rows of its summary and its warnings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from semlake.analysis.report.gate import Evidence, Withheld, judge, screen, withhold
from semlake.analysis.report.rows import Columns, Row, Rows, Source, defined, group
from semlake.analysis.report.slots import say
from semlake.analysis.report.trust import admitted, subjects
from semlake.analysis.report.wording import listing

_MOST_NAMED = 4


class Statement:
    """A whole sentence with slots, and the row that it rests on. Keywords fill the slots that the row lacks.

    `claims` are the rows that the sentence says show something, and the gate must have found each of them clear.
    `summary` is the same result as a row of the summary: what was measured, the result, and what it has to beat. A
    statement with no sentence is only such a row. The slot `whose` is the row's model, unless it is given. An aside
    is in the opening only if there is room.
    """

    def __init__(
        self,
        sentence: str,
        row: Row,
        *,
        claims: Rows = (),
        summary: tuple[str, ...] = (),
        is_warning: bool = False,
        is_aside: bool = False,
        **slots: Any,
    ) -> None:
        if not all(each["is_clear"] for each in claims):
            raise ValueError(f"This sentence claims what the gate did not pass: {sentence}")
        self.sentence, self.claims, self.summary, self.is_warning = sentence, claims, summary, is_warning
        self.row, self.is_aside = row | slots, is_aside
        self.row["whose"] = self.row.get("whose") or self.row.get("model") or ""


Statements = Iterator[Statement]


@dataclass(frozen=True)
class Finding:
    queries: tuple[str, ...]
    """If the first has no rows, the finding says nothing."""
    evidence: Evidence | None
    """It describes the first query's rows. A finding with none only counts or warns, and can claim nothing."""
    per: Columns
    """The first query's rows are read in groups that agree in these columns. Each group is one family of tests."""
    rank: int
    """The lowest ranks open the report: what was found, how sure it is, and what else could explain it."""
    read: Callable[..., Statements]
    """It gets the rows of one group that passed the gate, and then all the rows of each further query."""


class Sentence(NamedTuple):
    text: str
    finding: Finding
    is_claim: bool
    is_aside: bool


@dataclass
class Told:
    said: list[Sentence] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    summary: list[dict[str, str]] = field(default_factory=list)
    withheld: list[Withheld] = field(default_factory=list)
    silenced: list[tuple[Finding, list[Withheld]]] = field(default_factory=list)
    """These findings had rows, and none of them passed the gate."""

    @property
    def sentences(self) -> list[str]:
        return [each.text for each in self.said]


def tell(source: Source, *findings: Finding) -> Told:
    """Every statement of every finding passes through here, with the rows that it was made from."""
    told, models = Told(), subjects(source)
    for finding in findings:
        if not (rows := admitted(source, finding.queries[0])):
            continue
        families, withheld = gated(source, finding.evidence, rows, finding.per)
        told.withheld += withheld
        if not families:
            told.silenced.append((finding, withheld))
        others = [admitted(source, query) for query in finding.queries[1:]]
        for statement in (each for family in families for each in finding.read(family, *others)):
            if len(models) == 2 and statement.row["whose"] in (listing(models), listing(models[::-1])):
                statement.row["whose"] = "both models"
            sentence, *cells = (say(text, statement.row, rows) for text in (statement.sentence, *statement.summary))
            if statement.is_warning:
                told.warnings.append(sentence)
            elif sentence:
                told.said.append(Sentence(sentence, finding, bool(statement.claims), statement.is_aside))
            if cells:
                measure, result, rival = cells
                whose = statement.row["whose"]
                told.summary.append({"Measure": measure, "Of": whose, "Result": result, "For comparison": rival})
    return told


def gated(
    source: Source, evidence: Evidence | None, rows: Rows, per: Columns = ""
) -> tuple[list[list[Row]], list[Withheld]]:
    """Returns the judged rows that a finding or a verdict may use, in families, and names the others."""
    if evidence is None:
        return list(group(rows, per).values()), []
    sound, withheld = screen(source, evidence, rows)
    undefined = [(row, row.get("reason") or "it is undefined") for row in sound if row[evidence.value] is None]
    families = [judge(evidence, family) for family in group(defined(sound, evidence.value), per).values()]
    return families, withheld + withhold(evidence, undefined, rows)


def name_withheld(withheld: Sequence[Withheld], sentence: str = "No finding rests on {what}: {why}.") -> list[str]:
    """Returns one sentence for each reason."""
    sentences = []
    for why in dict.fromkeys(each.why for each in withheld):
        names = list(dict.fromkeys(each.what for each in withheld if each.why == why))
        if names[_MOST_NAMED + 1 :]:
            names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more results"]
        sentences.append(say(sentence, {"what": listing(names, "or"), "why": why}))
    return sentences
