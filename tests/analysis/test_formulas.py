"""Formulas are read as arithmetic says, and anything else is refused with its place."""

import numpy as np
import pytest

from semlake.analysis.stats.formulas import FormulaError, Term, parse
from semlake.analysis.stats.shares import accuracy

A, B, C, D = (f"(5;%{name}%)" for name in "abcd")


def bits(*values):
    return {Term("5", name): value for name, value in zip("abcd", values, strict=False)}


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        (f"{A} > {B}", lambda a, b, c, d: a > b),
        (f"{A}-{B}+{C}<{D}+0.5", lambda a, b, c, d: a - b + c < d + 0.5),
        (f"{A} - [{B} - ({C} - {D})] > -1", lambda a, b, c, d: a - (b - (c - d)) > -1),
        (f"[{A} > {B}] & [{A} > {C}] & [{D} < {C}] ", lambda a, b, c, d: a > b and a > c > d),
        (f"({A} > {B} | {C} = {D}) & {A} < 3", lambda a, b, c, d: (a > b or c == d) and a < 3),
    ],
)
def test_a_formula_agrees_with_plain_arithmetic(formula, plain):
    parsed = parse(formula)
    for values in np.random.default_rng(0).integers(4, size=(200, 4)).tolist():
        assert parsed.judge(bits(*values))[0] == plain(*values)


def test_equal_means_nearly_equal_and_the_margin_is_the_deciding_one():
    equal = parse(f"{A} = {B}")
    assert [equal.judge(bits(100 + gap, 100))[0] for gap in (0.0019, -0.0019, 0.0021)] == [True, True, False]
    assert parse(f"{A} > {B} & {C} > {D}").judge(bits(5, 1, 2, 3)) == (False, -1)
    assert parse(f"{A} > {B} | {C} > {D}").judge(bits(5, 1, 2, 3)) == (True, 4)
    assert parse(f"{A} + {B} - {C} - {D} > 0").judge(bits(0.1, 0.2, 0.1, 0.2)) == (False, 0)


@pytest.mark.parametrize(
    ("formula", "chance"),
    [
        (f"{A} - {B} > {C} - {D}", 1 / 2),
        (f"{A} > {B} & {C} > {D}", 1 / 4),
        (f"{A} > {B} & {A} > {C}", 1 / 3),
        (f"{A} < {B} & {C} < {D} & {A} < {D}", 5 / 24),
        (f"{A} > {B} | {C} > {D}", 3 / 4),
        *((formula, None) for formula in (f"{A} = {B}", f"{A} > {B} + 1", f"{A} + {B} > {C}", f"{A} > {A}")),
    ],
)
def test_chance(formula, chance):
    assert parse(formula).chance() == (chance and round(chance, 2))


def test_an_unknown_amount_must_cancel_in_each_comparison():
    formula = parse(f"{A} > {B} & {C} > {D}")
    assert formula.cancels(bits("the", "the", "a", "a")) and formula.cancels({})
    assert not formula.cancels(bits("the", "a", "a", "the")) and not formula.cancels(bits("the"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (f"{A} > print(1)", "has 'p' at character 11, where it needs a number"),
        (f"{A} >= {B}", "has '=' at character 10"),
        (f"{A} * 2 > {B}", "has '\\*' at character 9"),
        (f"[{A} > {B})", "at character 19, where it needs an operator or `]`"),
        (f"{A} - {B}", "ends at character 18, where it needs `<`"),
        (f"{A} > {B} > {C}", "has '>' at character 19"),
        (f"{A} > [{B} > {C}]", "has a comparison at character 11"),
        (f"{A} & {B} > {C}", "has '&' at character 9"),
        (f"{A} > {B} & {A} > {C} | {C} > {D}", "whether `&` or `|` comes first"),
        ("(5;a) > 1", "has ';' at character 3"),
        ("2 > 1", "has 0 terms"),
        (" ", "ends at character 2"),
        ("[" * 1000, "at most 20 brackets"),
        ("1" * 3000, "the limit is 2,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_formula_is_refused_with_its_place(formula, message):
    with pytest.raises(FormulaError, match=message):
        parse(formula)


@pytest.mark.parametrize("n_wins", [0, 3, 9, 20])
def test_a_share_is_tested_against_its_own_chance(n_wins):
    from scipy.stats import binomtest

    found = accuracy(np.arange(20) < n_wins, np.arange(20), 0.25)
    tails = (binomtest(n_wins, 20, 0.25, alternative=side).pvalue for side in ("less", "greater"))
    interval = binomtest(n_wins, 20).proportion_ci(method="wilson")
    assert list(found.values()) == pytest.approx([n_wins / 20, *interval, min(1, 2 * min(tails))], abs=1e-6)
