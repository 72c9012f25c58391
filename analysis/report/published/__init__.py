"""The published findings beside ours."""

from semlake.analysis.report.published import narratives, operators, paper
from semlake.analysis.report.published.claims import Publication, Verdict
from semlake.analysis.report.rows import Source
from semlake.lake.errors import SemlakeError

PUBLICATIONS = {
    "paper": paper.PUBLICATION,
    "operators": operators.PUBLICATION,
    "narratives": narratives.PUBLICATION,
}


def publication(compare_with: str) -> Publication:
    if compare_with not in PUBLICATIONS:
        raise SemlakeError(f"Cannot compare with {compare_with!r}. Choose one of: {', '.join(PUBLICATIONS)}.")
    return PUBLICATIONS[compare_with]


def judge(published: Publication, source: Source) -> list[Verdict]:
    return [Verdict(claim, list(claim.test(source))) for claim in published.claims]


def summary(verdicts: list[Verdict]) -> str:
    words = [verdict.word for verdict in verdicts]
    tally = ", ".join(
        f"{words.count(word)} {word}"
        for word in ("held", "held in part", "did not hold", "not tested")
        if word in words
    )
    return f"Of {len(words)} published findings, in this conceptual replication: {tally}."
