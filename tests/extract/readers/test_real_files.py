"""Files in the forms in which they are published or saved. The samples are model-written."""

import struct

import pandas as pd
import pytest

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.norms import read_norms
from semlake.extract.readers.properties import read_properties
from semlake.extract.readers.ratings import read_ratings
from semlake.extract.readers.sentences import corpus_files
from semlake.extract.readers.texts import read_texts
from semlake.extract.readers.trials import read_trials
from semlake.extract.readers.vectors import read_vectors
from semlake.extract.readers.vocabulary import read_vocabulary
from semlake.lake.errors import SemlakeError
from semlake.lake.spelling import places_among

FA = "free_association"


def values(table, *columns):
    return [tuple(row.values()) for row in table.select(columns).to_pylist()]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("café tea 7.500000\nrain snow 6.000000\n", ["word1", "word2", "rating"]),
        ("café\ttea\tV\t7.5\tNONE\nrain\tsnow\tV\t6\tNONE\n", ["word1", "word2", "", "rating", ""]),
        ("A;B;Mittel\ncafé;tea;7,5\nrain;snow;6\n", ["word1", "word2", "rating"]),
        ("A,B,rating,Mittel\ncafé,tea,1,7.5\nrain,snow,1,6\n", {"word1": "a", "word2": "B", "rating": "Mittel"}),
        ('"word1" "word2" "rating"\n"café" "tea" 7.5\n"rain" "snow" 6\n', None),
    ],
)
def test_columns_name_other_headers_or_none(save, content, columns):
    table = read_ratings(InputFile(save(content, "a.txt"), columns=columns))
    assert values(table, "word1", "word2", "rating") == [("café", "tea", 7.5), ("rain", "snow", 6)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (None, "name its columns with `--columns`"),
        (["word1", "word2", "rating", "n"], "line 1 does not have the 4 cells"),
        (["word1", "word2", "ratting"], "no column `rating`"),
        ({"rating": "Mittel"}, "`columns` names `Mittel`, but .* has `a`, `b`, `1`"),
    ],
)
def test_columns_that_do_not_fit(save, columns, message):
    with pytest.raises(SemlakeError, match=message):
        read_ratings(InputFile(save("a,b,1\n"), columns=columns))


def test_quotation_marks_are_text_in_a_tab_separated_file_that_uses_them_so(save):
    texts = ['" I left .', 'He said "no" twice.', 'It is late . "', '"We won."']
    path = save("".join(f"gj04\t1\t\t{text}\n" for text in texts), "a.tsv")
    assert read_texts(InputFile(path, columns=["", "label", "", "text"]))["text"].to_pylist() == texts


def test_south_florida_norms_as_published(save):
    page = "<HTML>\n<BODY>\n<PRE>\nCUE, TARGET, NORMED?, #G, #P, QCON\nCAFÉ, TEA, YES, 150, 13, ¥\n\n</pre>\n</HTML>"
    path = save(page.encode("latin-1"), "Cue_Target_Pairs.C")
    assert values(read_norms(InputFile(path, "latin-1")), "cue", "response", "n") == [("CAFÉ", "TEA", 13)]
    with pytest.raises(SemlakeError, match="line 5 is not UTF-8"):
        read_norms(path)


def test_the_marks_of_the_chinese_small_world_of_words_are_no_responses(save):
    path = save("participantID,cue,R1,R2,R3\n1,狗,猫,#Repeat,#Missing\n2,狗,#Unknown,#Symbol,#Long\n")
    assert values(read_norms(path), "response") == [("猫",)]
    assert read_trials(path, FA)["parsed"].to_pylist() == [["猫"], []]


def test_a_bare_na_is_missing_where_other_text_is_quoted(save):
    path = save('"participant","cue","R1","R2","R3"\n1,"sodium","salt","NA",NA\n')
    assert read_trials(path, FA)["parsed"].to_pylist() == [["salt", "NA"]]
    assert values(read_norms(path), "response") == [("salt",), ("NA",)]
    assert read_vocabulary(save('"a"\nNA\n"NA"\n', "a.txt"))["word"].to_pylist() == ["a", "NA"]


def test_a_row_that_is_taken_for_a_comment_is_reported(save, caplog):
    assert len(read_ratings(save("word1,word2,rating\n# a,b,1\nc,d,2\n"))) == 1
    assert "skipped 1 rows that begin with `# `, first in line 2" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Noun\ndog\ncat\ncow\n", "line 1: 'Noun' may be a word, or a header"),
        ('"x"\n"dog"\n"cat"\n', "may be a word, or a header"),
        ("Animals\n\ndog\ncat\ncow\n", "looks like a title"),
        ("Word list\ndog\ncat\ncow\n", "looks like a title"),
        ("dog\ncat\nFood:\nrice\n", "line 3: 'Food:' looks like a heading"),
        ("dog 120\ncat 80\n", "two columns"),
        ("1. dog\n2. cat\n", "two columns"),
        ("dog\t120\ncat\t80\n", "no column `word`"),
    ],
)
def test_what_is_no_word_in_a_list_is_refused(save, content, cause):
    with pytest.raises(SemlakeError, match=cause):
        read_vocabulary(save(content, "a.txt"))


def test_lists_in_other_forms(save, tmp_path):
    words = ["ice cream", "item", "Apollo 13"]
    pd.Series(words).to_excel(tmp_path / "bare.xlsx", index=False, header=False)
    pd.Series(words, name="Word").to_excel(tmp_path / "named.xlsx", index=False)
    files = [tmp_path / "bare.xlsx", tmp_path / "named.xlsx", save("\n".join(words).encode("utf-16"), "a.txt")]
    files += [save('["ice cream", "item", "Apollo 13"]', "a.json"), InputFile(save("\n".join(words)), None, ["word"])]
    assert [read_vocabulary(file)["word"].to_pylist() for file in files] == [words] * len(files)


def test_two_sheets_with_the_table_are_refused(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("May", "June"):
            pd.DataFrame({"text": ["a"]}).to_excel(book, sheet_name=name)
    with pytest.raises(SemlakeError, match="each of the sheets `May`, `June`"):
        read_texts(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ('id,text,topic\n1,"One, two.",cat\n2,Three.,dog\n', "a.csv"),
        ('id,text,topic\n1,"One, two.",cat\n2,Three.,dog\n', "a.txt"),
        ("1\tOne, two.\n2\tThree.\n", "a.txt"),
        ('[{"text": "One, two."}, {"text": "Three."}]', "a.json"),
        ('{"id": 1, "text": "One, two."}\n{"text": "Three."}\n', "a.txt"),
    ],
)
def test_ids_and_labels_stay_out_of_a_corpus(save, content, name):
    assert list(corpus_files([save(content, name)])) == ["One, two.", "Three."]


@pytest.mark.parametrize("ending", [b"", b"\n"])
def test_binary_word2vec(save, ending):
    rows = {"Dog": (1, 2), "café": struct.unpack("<2f", b"  \n?\n\n ?"), "dog": (-3, 0.5)}
    content = b"3 2\n" + b"".join(f"{word} ".encode() + struct.pack("<2f", *row) + ending for word, row in rows.items())
    table = read_vectors(save(content, "a.bin.gz"), ["dog", "CAFÉ", "cat"])
    assert values(table, "word", "vector") == [("dog", [-3, 0.5]), ("CAFÉ", list(rows["café"]))]
    for damaged, cause in {
        content[:-3]: "truncated in vector 3",
        b"2" + content[1:]: "goes on",
        b"\xba\x16O/": "fastText",
    }.items():
        with pytest.raises(SemlakeError, match=cause):
            read_vectors(save(damaged, "a.bin"), ["dog"])
    assert read_vectors(save("1 2\ndog 0.5 1.5\n", "a.bin"), ["dog"])["vector"].to_pylist() == [[0.5, 1.5]]


def test_letter_case_alone_may_differ():
    among = ["Masse", "KIR", "KİR", "ΟΔΟΣ", "dog", "Dog"]
    words = {"Maße": -1, "masse": 0, "kır": 1, "kir": 2, "οδος": 3, "Dog": 5, "DOG": 4}
    assert places_among(words, among) == list(words.values())


def test_cues_that_look_alike_are_reported(save, caplog):
    assert len(read_norms(save("cue,response,count\ndog,cat,1\nDOG.,cat,2\n"))) == 2
    assert "'dog' and 'DOG.', which count as different words" in caplog.text


def test_a_first_row_with_a_missing_number_is_no_header_and_a_title_no_row(save):
    columns = ["label", "text"]
    assert len(read_texts(InputFile(save("n/a,One.,\n1,Two.,\n0,Three.,\n"), columns=columns))) == 3
    with pytest.raises(SemlakeError, match="If it is a title"):
        read_texts(InputFile(save("My texts,\n1,Two.\n"), columns=columns))


def test_a_row_of_sums_is_no_word(save):
    with pytest.raises(SemlakeError, match="its size is the sum of the others"):
        read_properties(save("word,size\ndog,1\ncat,2\nTotal,3\n"))
