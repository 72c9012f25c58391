"""A published finding, the rule that decides whether it held, and the verdict."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from semlake.analysis.report.finding import gated
from semlake.analysis.report.gate import Evidence
from semlake.analysis.report.rows import Columns, Row, Rows, Source, group
from semlake.analysis.report.wording import describe


@dataclass(frozen=True)
class Outcome:
    ours: str
    held: bool | None
    """It is None where our data cannot decide."""
    setting: str = ""


@dataclass(frozen=True)
class Claim:
    finding: str
    published: str
    rule: str
    test: Callable[[Source], Iterator[Outcome]]
    """It gives one outcome for each setting that must not be pooled."""


@dataclass(frozen=True)
class Publication:
    citation: str
    caveat: str
    claims: tuple[Claim, ...]
    leading_topic: str | None = None
    """The findings of this topic then open the report."""


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcomes: list[Outcome]

    @property
    def word(self) -> str:
        held = {outcome.held for outcome in self.outcomes} - {None}
        if not held:
            return "undecided" if self.outcomes else "not tested"
        return "held in part" if len(held) > 1 else "held" if True in held else "did not hold"


def peaks_in(claimed: Collection[int], best: Collection[int], n_layers: int) -> bool | None:
    """`best` are the layers that cannot be told from the best. If that is most of them, there is no peak to judge."""
    if not {*claimed} & {*best}:
        return False
    return True if len(best) <= n_layers / 2 or {*best} <= {*claimed} else None


def by_setting(rows: Rows, columns: Columns) -> Iterator[tuple[str, list[Row]]]:
    groups = group(rows, columns).values()
    for same in groups:
        yield describe(same[0], rows, columns) if len(groups) > 1 else "", same


def outcomes(
    source: Source,
    evidence: Evidence,
    rows: Rows,
    settings: Columns,
    decide: Callable[[Rows], tuple[str, bool | None]],
    per: Columns = "",
) -> Iterator[Outcome]:
    """`decide` gets a setting's rows that passed the gate, judged in families `per`. With none, it is undecided."""
    for setting, same in by_setting(rows, settings):
        families, withheld = gated(source, evidence, same, per)
        passed = [row for family in families for row in family]
        ours, held = decide(passed) if passed else (f"no result: {withheld[0].why}", None)
        yield Outcome(ours, held, setting)
