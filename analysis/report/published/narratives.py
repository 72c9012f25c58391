"""The narrative study."""

from collections.abc import Callable, Iterator

from semlake.analysis.report.published.claims import Claim, Outcome, Publication, by_setting
from semlake.analysis.report.rows import Source, lowest
from semlake.analysis.report.wording import is_significant, number, p_value


def _separates(labels: tuple[str, ...], blocks: tuple[int, ...]) -> Callable[[Source], Iterator[Outcome]]:
    def test(source: Source) -> Iterator[Outcome]:
        rows = source.rows("select * from gdv where study = $study and layer > 0 and gdv is not null order by all")
        chosen = [row for row in rows if row["label"] in labels and not row["is_masked"]]
        for setting, same in by_setting(chosen, "model", "strategy", "label"):
            best = lowest(same, "gdv")
            ours = f"block {best['layer']} (GDV {number(best['gdv'], 3)}, {p_value(best['p_value'])})"
            held = None if best["p_value"] is None else is_significant(best) and best["layer"] in blocks
            yield Outcome(ours, held, setting)

    return test


PUBLICATION = Publication(
    "Krauss and others (2024), “Analyzing Narrative Processing in Large Language Models”, arXiv 2405.02024",
    "The original retellings are not public.",
    (
        Claim(
            "Style separates most in block 1",
            "block 1",
            "The lowest GDV is there, and significant.",
            _separates(("style",), (1,)),
        ),
        Claim(
            "Story separates most in blocks 4 and 5",
            "blocks 4 and 5",
            "The lowest GDV is in either, and significant.",
            _separates(("fable", "story"), (4, 5)),
        ),
    ),
)
