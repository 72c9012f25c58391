"""The published findings beside ours."""

from semlake.analysis.report.published import narratives, operators, paper
from semlake.analysis.report.published.claims import Publication, Verdict
from semlake.analysis.report.rows import Source
from semlake.analysis.report.wording import listing
from semlake.lake.errors import SemlakeError

PUBLICATIONS = {"paper": paper.PUBLICATION, "operators": operators.PUBLICATION, "narratives": narratives.PUBLICATION}
_VERBS = {"undecided": "{} undecided", "not tested": "{} not tested"}


def publication(compare_with: str) -> Publication:
    if compare_with not in PUBLICATIONS:
        raise SemlakeError(f"Cannot compare with {compare_with!r}. Choose one of: {', '.join(PUBLICATIONS)}.")
    return PUBLICATIONS[compare_with]


def judge(published: Publication, source: Source) -> list[Verdict]:
    return [Verdict(claim, list(claim.test(source))) for claim in published.claims]


def summary(verdicts: list[Verdict]) -> str:
    words = [verdict.word for verdict in verdicts]
    tally = listing(
        [
            f"{words.count(word)} {_VERBS.get(word, word).format('is' if words.count(word) == 1 else 'are')}"
            for word in ("held", "held in part", "did not hold", "undecided", "not tested")
            if word in words
        ]
    )
    return f"Of {len(words)} published findings that this study repeats with its own materials, {tally}."
