import pytest

from semlake.extract.readers.texts import find_targets, read_texts
from semlake.lake.errors import SemlakeError


def test_other_columns_are_labels(save):
    content = 'Text,ID,Story Style,Instruction\n"# One,\n two ",07,NA ,Sum up.\n,b,,\n'
    assert read_texts(save(content)).to_pylist() == [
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
        ("id,text\n1,a\n1,b\n", "line 3 repeats id '1'"),
        ("id,text\n,a\n", "needs an id"),
        ("text,Study\na,b\n", "column `study`"),
        ("text,labels\na,b\n", "column `labels`"),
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
