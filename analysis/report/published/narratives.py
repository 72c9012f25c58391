"""The narrative study."""

from collections.abc import Callable, Iterator

from semlake.analysis.report.published.claims import Claim, Outcome, Publication, outcomes, peaks_in
from semlake.analysis.report.rows import Rows, Source
from semlake.analysis.report.slots import say
from semlake.analysis.report.topics.separation import SEPARATED, curves
from semlake.analysis.report.trust import admitted
from semlake.analysis.report.wording import layer_set

_BLOCKS = curves("layer > 0 and is_masked is not true")


def _separates(labels: tuple[str, ...], blocks: tuple[int, ...]) -> Callable[[Source], Iterator[Outcome]]:
    def outcome(rows: Rows) -> tuple[str, bool | None]:
        [best] = rows
        ours = layer_set(best["best_layers"], "block") + say(" (GDV {gdv:.3f} at {layer}, {p_value})", best)
        return ours, peaks_in(blocks, best["best_layers"], best["n_layers"]) if best["is_clear"] else None

    def test(source: Source) -> Iterator[Outcome]:
        rows = [row for row in admitted(source, _BLOCKS) if row["label"] in labels]
        return outcomes(source, SEPARATED, rows, "model+strategy+label", outcome)

    return test


PUBLICATION = Publication(
    "Krauss and others (2024), “Analyzing Narrative Processing in Large Language Models”, arXiv 2405.02024",
    "The original retellings are not public. A claim is undecided where the classes are not clearly separated, or most "
    "blocks cannot be told from the best.",
    (
        Claim(
            "Style separates most in block 1",
            "block 1",
            "It is among the blocks that cannot be told from the best, and the best beats shuffled labels.",
            _separates(("style",), (1,)),
        ),
        Claim(
            "Story separates most in blocks 4 and 5",
            "blocks 4 and 5",
            "The same, for either block.",
            _separates(("fable", "story"), (4, 5)),
        ),
    ),
    leading_topic="separation",
)
