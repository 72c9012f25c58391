"""Which items are paired for patching, and which of their tokens."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from semlake.extract.backends.presentation import Presentation
from semlake.extract.interventions.pairs import find_pairs
from semlake.extract.interventions.regions import align, prompt_with_regions, region_places
from semlake.extract.stimuli.templates import Region
from support.models import make_tokenizer


def design(n_sets=3, levels="ab", **more):
    """Each further column is made from an item's set, level and distance."""
    return [
        {"id": f"{n}{level}{far}", "set": str(n), "level": level, "far": str(far), "text": f"{n} {level} {far}"}
        | {name: make(n, level, far) for name, make in more.items()}
        for n, level, far in itertools.product(range(n_sets), levels, range(2))
    ]


def paired(rows, **settings):
    table = pa.Table.from_pylist(rows)
    return find_pairs(
        table["id"], dict(zip(table.column_names, table.columns, strict=True)), "level", "set", **settings
    )


def receivers(pairing):
    return {each.item: each for group in pairing.groups.values() for each in group}


def test_pairs_agree_in_the_other_factors_in_any_order_of_rows():
    rows = design(question=lambda n, _, far: f"{n}?{far}", filler=lambda n, _, far: f"f{n}" if far else None)
    for order in (rows, rows[::-1], rows[::2] + rows[:0:-2]):
        found = paired(order)
        assert (found.matched, found.n_unpaired, len(receivers(found))) == (["far", "question", "filler"], 0, 12)
        for item, each in receivers(found).items():
            assert each.donor == item.translate(str.maketrans("ab", "ba"))
            assert (each.level, each.other[1:]) == (item[1], item[1:]) and each.other[0] != item[0]


def test_an_item_with_no_partner_is_counted_and_a_filler_is_not():
    rows = [row for row in design(4) if row["id"] not in ("1a0", "2a0", "2b1", "3a0", "3a1")]
    found = paired([*rows, rows[0] | {"id": "x", "level": None}, rows[0] | {"id": "y", "set": None}])
    assert (sorted(receivers(found)), found.n_unpaired) == (["0a0", "0a1", "0b0", "0b1", "1a1", "1b1"], 5)


def test_items_that_cannot_be_measured_take_their_partners_with_them():
    rows = design()
    found = paired(
        rows, is_measurable=np.array([row["id"][1:] not in ("a0", "b1") or row["set"] > "0" for row in rows])
    )
    assert (sorted(found.groups), found.n_unmeasurable, found.n_unpaired) == (["1", "2"], 2, 0)


def test_a_sample_of_groups_takes_its_controls_from_itself():
    found = receivers(paired(design(20), most_groups=4))
    assert len(found) == 16 and {each.other for each in found.values()} == {*found}


@pytest.mark.parametrize(
    ("rows", "message", "way_out"),
    [
        (
            design(answer=lambda _, level, far: str((level == "a") == far)),
            "`far` and `answer` would pair",
            {"matched": ["far"]},
        ),
        (design(levels="abc"), r'Name two, as in levels = \["a", "b"\]', {"levels": ["c", "a"]}),
        ([*design(), design()[0] | {"id": "again"}], "'0a0' and 'again' of the group '0' have the same", None),
        ([*design()[:-1], design()[-1] | {"level": "B."}], "'2b1' has 'B.' as its `level`, and others have 'b'", None),
        (design(1), "at least two groups", None),
        ([row | {"set": row["id"]} for row in design()], "and the texts have 0", None),
    ],
)
def test_an_unclear_pairing_is_refused_with_its_cause(rows, message, way_out):
    with pytest.raises(ValueError, match=message):
        paired(rows)
    if way_out:
        assert all(item[2] == each.donor[2] for item, each in receivers(paired(rows, **way_out)).items())


def test_regions_keep_apart_whatever_their_names():
    values = {"text": "dog cat", "last": "hat", "cat": "cow", "n": "1"}
    prompt = prompt_with_regions("{n} {text} {last} {cat}", values, [Region("dog", 0, 3), Region("cat", 4, 7)])
    assert {name: prompt.text[start:end] for name, start, end in prompt.regions} == {
        "text": "dog cat",
        "dog": "dog",
        "text.cat": "cat",
        "{last}": "hat",
        "cat": "cow",
    }


@pytest.mark.parametrize("chat", [False, True])
def test_a_region_has_its_tokens_and_the_space_before_them_at_each_place(chat):
    tokenizer = make_tokenizer()
    prompt = prompt_with_regions("dog {a} cat {b} {a}", {"a": "§ hat", "b": ""}, [])
    [encoded] = Presentation(chat).encode(tokenizer, [prompt.text])
    places = region_places(encoded, prompt.regions)
    assert {
        name: [tokenizer.decode([encoded.ids[n] for n in each]) for each in own] for name, own in places.items()
    } == {
        "a": [" § hat", " § hat"],
        "b": [""],
        "last": ["\n" if chat else " hat"],
    }


def test_tokens_are_aligned_one_to_one_or_by_their_last():
    assert align([range(2, 4)], [range(3, 5)]) == ([(2, 3), (3, 4)], False, None)
    assert align([range(0, 1), range(5, 7)], [range(0, 1), range(5, 8)]) == ([(0, 0), (6, 7)], True, None)
    assert "empty" in align([range(2, 4)], [range(0)]).reason
    assert "first token" in align([range(0, 1)], [range(0, 2)]).reason
