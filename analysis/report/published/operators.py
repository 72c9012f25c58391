"""The operator study."""

from collections.abc import Iterator

from semlake.analysis.report.published.claims import Claim, Outcome, Publication, by_setting
from semlake.analysis.report.rows import Row, Source, highest, lowest, where
from semlake.analysis.report.wording import is_significant, name, number, p_value


def _tested_probes(source: Source) -> Iterator[tuple[str, list[Row], list[Row]]]:
    """The unmasked and masked curves of each permutation-tested probe on the published features."""
    rows = source.rows(
        """
        select * from probes
        where study = $study and features = 'deltas' and rank is null
            and f1 is not null and p_value is not null
        order by all
        """
    )
    for setting, same in by_setting(rows, "probe", "model", "strategy", "label", "split"):
        if plain := [row for row in same if not row["is_masked"]]:
            yield setting, plain, where(same, is_masked=True)


def _decodable(source: Source) -> Iterator[Outcome]:
    for setting, plain, _ in _tested_probes(source):
        best = highest(plain, "f1")
        ours = (
            f"F1 {number(best['f1'])} (chance {number(best['chance'])}, N = {best['n_items']:,}), "
            f"{p_value(best['p_value'])}, {name('split', best['split'])}"
        )
        yield Outcome(ours, is_significant(best), setting)


def _mid_depth(source: Source) -> Iterator[Outcome]:
    blocks = {r["model"]: r["n_layers"] for r in source.rows("select * from models where study = $study")}
    for setting, plain, _ in _tested_probes(source):
        first, best, last = lowest(plain, "layer"), highest(plain, "f1"), highest(plain, "layer")
        depth = best["layer"] / (blocks.get(best["model"]) or last["layer"] or 1)
        ours = (
            f"{number(first['f1'])}, {number(best['f1'])} and {number(last['f1'])} at layers "
            f"{first['layer']}, {best['layer']} (the peak) and {last['layer']}"
        )
        yield Outcome(ours, is_significant(best) and 0.25 <= depth <= 0.75, setting)


def _masking(source: Source) -> Iterator[Outcome]:
    for setting, plain, masked in _tested_probes(source):
        before, after = where(plain, layer=0), where(masked, layer=0)
        later = [row for row in masked if row["layer"] > 0]
        if before and after and later:
            best = highest(later, "f1")
            ours = (
                f"layer 0: {number(before[0]['f1'])} unmasked, {number(after[0]['f1'])} masked; "
                f"later, masked: up to {number(best['f1'])}, {p_value(best['p_value'])}"
            )
            held = is_significant(before[0]) and not is_significant(after[0]) and is_significant(best)
            yield Outcome(ours, held, setting)


PUBLICATION = Publication(
    "Soliman (2025), “Measuring Latent Operator States in Transformer Mid-Layers”",
    "In a rotary-position model, layer 0 holds only the embeddings of the generated tokens, so masking the "
    "instruction cannot change it.",
    (
        Claim(
            "The operator can be decoded",
            "F1 about 0.61 (chance 0.33, N = 600)",
            "The best layer beats permuted labels.",
            _decodable,
        ),
        Claim(
            "Decoding peaks at mid-depth",
            "In the later run, 0.29, 0.32 and 0.27 at layers 0, 15 and 24 (chance 0.10, N = 2,000)",
            "A significant peak in the middle half of the layers.",
            _mid_depth,
        ),
        Claim(
            "Masking removes the signal at layer 0 only",
            "Gone at layer 0, kept after it",
            "Layer 0 is significant only when unmasked, and a later layer is when masked.",
            _masking,
        ),
    ),
)
