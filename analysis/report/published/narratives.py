"""The narrative study."""

from collections.abc import Callable, Iterator

from semlake.analysis.report.published.claims import Claim, Outcome, Publication, by_setting, peaks_in
from semlake.analysis.report.rows import Source, defined, lowest
from semlake.analysis.report.slots import say
from semlake.analysis.report.topics.separation import SEPARATIONS, best_blocks
from semlake.analysis.report.trust import admitted
from semlake.analysis.report.wording import is_significant, layer_set


def _separates(labels: tuple[str, ...], blocks: tuple[int, ...]) -> Callable[[Source], Iterator[Outcome]]:
    def test(source: Source) -> Iterator[Outcome]:
        rows = [row for row in defined(admitted(source, SEPARATIONS), "gdv") if row["layer"]]
        chosen = [row for row in rows if row["label"] in labels and not row["is_masked"]]
        for setting, same in by_setting(chosen, "model+strategy+label"):
            best = lowest(same, "gdv")
            tied = best_blocks(same, best)
            ours = layer_set(tied, "block") + say(" (GDV {gdv:.3f} at {layer}, {p_value})", best)
            held = None if best["p_value"] is None else is_significant(best) and peaks_in(blocks, tied, len(same))
            yield Outcome(ours, held, setting)

    return test


PUBLICATION = Publication(
    "Krauss and others (2024), “Analyzing Narrative Processing in Large Language Models”, arXiv 2405.02024",
    "The original retellings are not public. Where most blocks cannot be told from the best, a claim is undecided.",
    (
        Claim(
            "Style separates most in block 1",
            "block 1",
            "It is among the blocks that cannot be told from the best, and the best is significant.",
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
