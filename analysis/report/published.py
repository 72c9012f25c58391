"""The published findings beside ours, each with the rule that decides whether it held."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from semlake.analysis.report.findings import FULL_FITS, mean
from semlake.analysis.report.rows import Row, Rows, Source, defined, group, highest, lowest, where
from semlake.analysis.report.wording import describe, is_significant, name, number, p_value, percent
from semlake.lake.errors import SemlakeError


@dataclass(frozen=True)
class Outcome:
    ours: str
    held: bool | None
    """None where our data cannot decide."""
    setting: str = ""


@dataclass(frozen=True)
class Claim:
    finding: str
    published: str
    rule: str
    test: Callable[[Source], Iterator[Outcome]]
    """One outcome for each setting that must not be pooled."""


@dataclass(frozen=True)
class Publication:
    citation: str
    caveat: str
    claims: tuple[Claim, ...]


@dataclass(frozen=True)
class Verdict:
    claim: Claim
    outcomes: list[Outcome]

    @property
    def word(self) -> str:
        held = {outcome.held for outcome in self.outcomes} - {None}
        if len(held) > 1:
            return "held in part"
        return {True: "held", False: "did not hold"}[bool(held.pop())] if held else "not tested"


def _by_setting(rows: Rows, *columns: str) -> Iterator[tuple[str, list[Row]]]:
    groups = group(rows, *columns).values()
    for same in groups:
        yield describe(same[0], rows, *columns) if len(groups) > 1 else "", same


def _beats(winner: str, loser: str) -> Callable[[Source], Iterator[Outcome]]:
    def test(source: Source) -> Iterator[Outcome]:
        rows = source.rows(
            """
            select coalesce(a.condition, b.condition) as condition, a.r as winner, b.r as loser
            from rsa_means as a join rsa_means as b using (study, model, strategy)
            where study = $study and a.reference = $winner and b.reference = $loser
                and coalesce(a.condition = b.condition, true) and a.r is not null and b.r is not null
            order by all
            """,
            winner=winner,
            loser=loser,
        )
        for setting, same in _by_setting(rows, "condition"):
            a, b = mean(same, "winner"), mean(same, "loser")
            yield Outcome(f"{number(a, 3)} against {number(b, 3)}", a > b, setting)

    return test


def _ridge_gains(source: Source) -> Iterator[Outcome]:
    for setting, same in _by_setting(source.rows(FULL_FITS), "condition"):
        full, baseline = mean(same, "r2"), mean(same, "baseline")
        scored = any("scored_choice" in row["predictors"] for row in same)
        ours = f"{number(baseline, 3)} to {number(full, 3)}" + (", with scored choice" if scored else "")
        yield Outcome(ours, full > baseline, setting)


def _supersenses(source: Source) -> Iterator[Outcome]:
    rows = source.rows(
        """
        with per_model as (
            select condition, stratum, model, strategy, avg(fc.r - fa.r) as lead
            from rsa_strata as fc
            join rsa_strata as fa using (study, model, strategy, layer, condition, stratified_by, stratum)
            where study = $study and stratified_by = 'supersense'
                and fc.reference = 'forced_choice' and fa.reference = 'free_association'
            group by all
        )
        select condition, stratum, avg(lead) as lead from per_model where lead is not null
        group by all order by all
        """
    )
    for setting, same in _by_setting(rows, "condition"):
        won = sum(row["lead"] > 0 for row in same)
        yield Outcome(f"{won} of {len(same)}", won >= 0.9 * len(same), setting)


def _reasking(source: Source) -> Iterator[Outcome]:
    rows = source.rows(
        "select * from compliance where study = $study and paradigm = 'forced_choice' order by all"
    )
    for setting, same in _by_setting(rows, "condition"):
        if asked := defined(same, "initial_compliance"):
            first, last = mean(asked, "initial_compliance"), mean(asked, "final_compliance")
            yield Outcome(f"{percent(first)} to {percent(last)}", last >= 0.9, setting)
        else:
            last = mean(same, "final_compliance")
            yield Outcome(f"{percent(last)} finally; first attempts were not imported", last >= 0.9, setting)


def _cue_repeats(source: Source) -> Iterator[Outcome]:
    rows = source.rows(
        "select * from association_quality where study = $study and reading = 'strict' order by all"
    )
    for setting, same in _by_setting(defined(rows, "cue_repeat_share"), "condition"):
        share = mean(same, "cue_repeat_share")
        yield Outcome(percent(share), share < 0.1, setting)


def _tested_probes(source: Source) -> Iterator[tuple[str, list[Row], list[Row]]]:
    """The unmasked and masked curves of each permutation-tested probe on the published features."""
    rows = source.rows(
        """
        select * from probes
        where study = $study and features = 'deltas' and rank is null and f1 is not null and p_value is not null
        order by all
        """
    )
    for setting, same in _by_setting(rows, "probe", "model", "strategy", "label", "split"):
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
            f"{number(first['f1'])}, {number(best['f1'])} and {number(last['f1'])} at layers {first['layer']}, "
            f"{best['layer']} (the peak) and {last['layer']}"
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


def _separates(labels: tuple[str, ...], blocks: tuple[int, ...]) -> Callable[[Source], Iterator[Outcome]]:
    def test(source: Source) -> Iterator[Outcome]:
        rows = source.rows(
            "select * from gdv where study = $study and layer > 0 and gdv is not null order by all"
        )
        chosen = [row for row in rows if row["label"] in labels and not row["is_masked"]]
        for setting, same in _by_setting(chosen, "model", "strategy", "label"):
            best = lowest(same, "gdv")
            ours = f"block {best['layer']} (GDV {number(best['gdv'], 3)}, {p_value(best['p_value'])})"
            held = None if best["p_value"] is None else is_significant(best) and best["layer"] in blocks
            yield Outcome(ours, held, setting)

    return test


def _rsa_claim(finding: str, winner: str, loser: str, published: str) -> Claim:
    return Claim(finding, f"RSA {published}", "The first mean is higher.", _beats(winner, loser))


_FC = "forced_choice"

PUBLICATIONS = {
    "paper": Publication(
        "Schiekiera, Zimmer, Roux, Pokutta and Günther (2026), “From Associations to Activations”, arXiv 2602.00628",
        "Our values are means over layers, then over the models and strategies that have both sides. These rules "
        "compare means and are not significance tests. Scored choice never stands in for forced choice.",
        (
            _rsa_claim(
                "Forced choice beats free association", _FC, "free_association", "0.429 against 0.179"
            ),
            _rsa_claim("Forced choice beats fastText", _FC, "fasttext", "0.429 against 0.198"),
            _rsa_claim("Forced choice beats BERT", _FC, "bert", "0.429 against 0.108"),
            _rsa_claim("The consensus beats forced choice", "consensus", _FC, "0.747 against 0.429"),
            Claim("Behaviour adds to the baseline", "R² 0.574 to 0.592", "Mean R² rises.", _ridge_gains),
            Claim(
                "Forced choice leads in nearly all supersenses", "20 of 21", "In at least 90%.", _supersenses
            ),
            Claim("Forced choice ends up compliant", "85.3% to 96.2%", "At least 90% finally.", _reasking),
            Claim("Free association seldom repeats the cue", "3.2%", "Under 10% of trials.", _cue_repeats),
        ),
    ),
    "operators": Publication(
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
    ),
    "narratives": Publication(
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
    ),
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
