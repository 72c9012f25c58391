"""SyntaxGym's suites, as JSON and as CSV."""

import pytest

from semlake import SemlakeError
from semlake.extract.readers.texts import Assembly, read_texts
from support.suites import save_suite, suite

ITEM = {"bare": ["As he shot", "", " she yelled "], "comma": ["As he shot", ",", "she yelled"]}
FORMULA = "(3;%bare%) > (3;%comma%)"


def test_a_suite_and_its_csv_form_give_the_same_texts(tmp_path):
    document = suite("npz", [ITEM], FORMULA)
    document["items"][0]["conditions"][1]["regions"].reverse()
    document["region_meta"] = dict(reversed(document["region_meta"].items()))
    document["items"][0]["item_number"] = regions(document)[0]["region_number"] = 1.0
    items = read_texts(save_suite(tmp_path / "a.json", document))
    assert items["item"].to_pylist() == ["npz/1/bare", "npz/1/comma"]
    assert items["text"].to_pylist() == ["As he shot she yelled", "As he shot , she yelled"]
    assert [tuple(each.values()) for each in items["regions"][0].as_py()] == [
        ("1", 0, 10),
        ("2", 10, 10),
        ("3", 11, 21),
    ]
    assert dict(items["labels"][1].as_py()) == {
        **{"suite": "npz", "item_number": "1", "suite_item": "npz/1", "condition_name": "comma", "formula": FORMULA},
        "region_names": '{"1": "Start", "2": "Comma", "3": "Verb"}',
    }
    rows = [f'1,{name},{n},"{text}"' for name, regions in ITEM.items() for n, text in enumerate(regions, 1)]
    (tmp_path / "a.csv").write_text("\n".join(["item_number,condition_name,region_number,content", *rows]))
    how = Assembly(("item_number", "condition_name"), {"": "{content}"}, "region_number")
    assert read_texts(tmp_path / "a.csv", how).select(["text", "regions"]) == items.select(["text", "regions"])


def regions(document):
    return document["items"][0]["conditions"][0]["regions"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda each: each["meta"].update(metric="mean"), "has the metric 'mean'"),
        (lambda each: each["items"].clear(), "has no `items`"),
        (lambda each: each["items"].append(each["items"][0]), "entry 2 of `items` needs its own `item_number`"),
        (lambda each: each["items"].append(3), "entry 2 of `items` needs `item_number`"),
        (lambda each: regions(each)[1].pop("content"), "item 1, condition bare, region 2 needs `content`"),
        (lambda each: regions(each)[1].update(region_number=1), "needs its own `region_number`, and has '1'"),
        (lambda each: regions(each)[1].update(region_number="b"), "region b is not a whole number"),
    ],
)
def test_a_damaged_suite_is_refused_with_the_place(tmp_path, damage, message):
    damage(document := suite("npz", [ITEM], FORMULA))
    with pytest.raises(SemlakeError, match=message):
        read_texts(save_suite(tmp_path / "a.json", document))


def test_suites_do_not_mix_with_tables_or_their_settings(tmp_path):
    first, second = (save_suite(tmp_path / name, suite("npz", [ITEM], FORMULA)) for name in ("a.json", "b.json"))
    (tmp_path / "c.csv").write_text("text\nHello")
    for files, how, message in (
        ([first, second], None, "both the suite 'npz'"),
        ([first, tmp_path / "c.csv"], None, "c.csv is no suite"),
        (first, Assembly(parts="region_number"), "says itself how its texts are built"),
        (first, Assembly(asked=("question",)), "no column `question`"),
    ):
        with pytest.raises(SemlakeError, match=message):
            read_texts(files, how)
