import pytest

from semlake.extract.readers.texts import Assembly, find_targets, read_texts
from semlake.lake.errors import SemlakeError


def test_other_columns_are_labels(save):
    content = 'Text,ID,Story Style,Instruction\n"# One,\n two ",07,NA ,Sum up.\n,b,,\n'
    assert read_texts(save(content)).drop_columns("regions").to_pylist() == [
        {"item": "07", "text": "# One,\n two ", "instruction": "Sum up.", "labels": [("story style", "NA")]},
        {"item": "b", "text": "", "instruction": None, "labels": [("story style", None)]},
    ]


def test_empty_and_repeated_texts_are_kept_and_numbered(save):
    table = read_texts(save('text\nnull\n""\n\nnull\n')).to_pydict()
    assert (table["item"], table["text"], table["labels"]) == (
        ["1", "2", "3"],
        ["null", "", "null"],
        [[]] * 3,
    )


def test_json_lines(save):
    content = '{"item": 1, "id": 5, "text": "a", "ok": true}\n{"item": 2, "id": 5, "text": "b"}\n'
    table = read_texts(save(content, "a.jsonl")).to_pydict()
    assert table["item"] == ["1", "2"]
    assert table["labels"] == [[("id", "5"), ("ok", "true")], [("id", "5"), ("ok", None)]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,a\n1,b\n", "line 3 repeats the id '1' of .*line 2, with another `text`"),
        ("id,text\n,a\n", "needs an id"),
        ("sentence,label\na,b\n", "no column `text`"),
    ],
)
def test_bad_texts(save, content, message):
    with pytest.raises(SemlakeError, match=message):
        read_texts(save(content))


def test_a_text_without_its_target_is_left_out_unless_all_are(tmp_path):
    path = tmp_path / "texts.csv"
    path.write_text("text,word,at\nthe carpets,carpet,4\na Dog,dog,\na cat,,\n,cow,\ncow and cow,cow,8\n")
    items = read_texts(path)
    assert find_targets(items, "word", "at") == {"2": (2, 5), "5": (8, 11)}
    with pytest.raises(SemlakeError, match="No text has"):
        find_targets(items.take([0, 2, 3]), "word", "at")
    with pytest.raises(SemlakeError, match="names the column 'noun'"):
        find_targets(items, "noun", None)


def shown(table):
    return {
        row["item"]: (row["text"], {each["name"]: row["text"][each["start"] : each["end"]] for each in row["regions"]})
        for row in table.to_pylist()
    }


def test_a_template_strips_its_slots_and_an_empty_one_leaves_no_gap(save):
    path = save("Item,Condition,First Part,b,c\n1,x, The dog ,{c},ran\n1,y,It,,ran\n2,x,,,Go\n")
    table = read_texts(path, Assembly(("item", "condition"), {"": "{First Part} {b} {c}."}))
    assert shown(table) == {
        "1/x": ("The dog {c} ran.", {"first part": "The dog", "b": "{c}", "c": "ran"}),
        "1/y": ("It ran.", {"first part": "It", "b": "", "c": "ran"}),
        "2/x": ("Go.", {"first part": "", "b": "", "c": "Go"}),
    }
    assert table["labels"][1].as_py()[:2] == [("item", "1"), ("condition", "y")]


def test_parts_are_joined_in_the_order_of_their_numbers_and_only_shared_columns_are_labels(save):
    path = save("story,zone,word,genre,rt\ns,10,end,tale,1\ns,1,The,tale,2\ns,2,,tale,3\ns,1,The,tale,4\nt,1,Hi,,5\n")
    table = read_texts(path, Assembly(("story",), {"": "{word}"}, "zone"))
    assert shown(table) == {"s": ("The end", {"1": "The", "2": "", "10": "end"}), "t": ("Hi", {"1": "Hi"})}
    assert table["labels"][0].as_py() == [("story", "s"), ("genre", "tale")]
    with pytest.raises(SemlakeError, match="line 4: `zone` is '3a', but"):
        read_texts(save("story,zone,text\ns,2,b\ns,1,a\ns,3a,c\n"), Assembly(("story",), parts="zone"))


def test_versions_make_an_item_each_and_rows_are_counted_across_files(save):
    files = [save("good,bad\na,b\n", "one.csv"), save('{"good": "c", "bad": "d", "x": 1}\n', "two.jsonl")]
    table = read_texts(files, Assembly(templates={"good": "{good}", "bad": "{bad}"}, names_files=True))
    assert table["item"].to_pylist() == ["1/good", "1/bad", "2/good", "2/bad"]
    assert table["text"].to_pylist() == ["a", "b", "c", "d"]
    last = {"good": "c", "bad": "d", "x": "1", "file": "two", "version": "bad", "row": "2"}
    assert dict(table["labels"][3].as_py()) == last


def test_rows_that_repeat_an_id_are_one_item_only_if_a_model_would_see_the_same(save, caplog):
    how = Assembly(asked=("question",), needs_text=False)
    table = read_texts(save("item,question,rater\n1,Why?,a\n1,Why?,b\n"), how)
    assert table.select(["text", "labels"]).to_pylist() == [{"text": None, "labels": [("question", "Why?")]}]
    assert "`rater`" in caplog.text
    with pytest.raises(SemlakeError, match=r"line 3 repeats the id '1' .* another `question`"):
        read_texts(save("item,question\n1,Why?\n1,How?\n"), how)
    with pytest.raises(SemlakeError, match="no column `question`: its header reads `item`, `text`"):
        read_texts(save("item,text\n1,Why?\n"), how)
