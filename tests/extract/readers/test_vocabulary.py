import pytest

from semlake.extract.readers.vocabulary import check_words, read_vocabulary
from semlake.lake.errors import SemlakeError

WORDS = ["null", "none", "nan", "true", "NA", "Dog", "dog", "word", "ice cream", "#tag", "=1+1"]


@pytest.mark.parametrize(("header", "name"), [("", "a.txt"), ("Word\n", "a.csv"), ("# Nouns, few\n\n", "a.txt")])
def test_one_word_a_line(save, header, name):
    table = read_vocabulary(save(header + "\r\n".join(WORDS), name))
    assert table.to_pylist() == [{"word": word, "frequency": None, "category": None} for word in WORDS]


def test_a_list_that_may_have_a_header_is_refused(save):
    with pytest.raises(SemlakeError, match="may be a word, or a header"):
        read_vocabulary(save("Word\ndog\n", "a.txt"))


def test_zipf_values_and_the_word_total(save):
    table = read_vocabulary(save("word,frequency\na,4.125\nb,3.250\ntotal,5.375\n"))
    assert table["frequency"].to_pylist() == [4.125, 3.25, 5.375]


def test_a_table(save):
    content = "lemma;Word;Freq;category\nx; cafe\u0301 ;3,5;NA\ny;NA;NA;\nz;null;;idea\n"
    assert read_vocabulary(save(content)).to_pydict() == {
        "properties": [[{"property": "lemma", "value": value, "number": None}] for value in "xyz"],
        "word": ["café", "NA", "null"],
        "frequency": [3.5, None, None],
        "category": ["NA", None, "idea"],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lemma,count\ntime,9\nword,5\ndog,3\n", "could be the header"),
        ("time,9\ndog,3\n", "no column `word`"),
        ("time\nword\ndog\n", "may be a word, or a header"),
        ("word,freq\ndog,-1\n", "line 2.*negative"),
        ("word,freq\n,1\n", "line 2.*a word is needed"),
        ("word,freq\na,1\nb,2\nTotal,3\n", "line 4.*sum of the others"),
        ("word\tfreq\na\t12.345\nb\t678\n", "line 2.*decimals or thousands"),
        ("\n", "no words"),
    ],
)
def test_bad_vocabularies(save, content, message):
    with pytest.raises(SemlakeError, match=message):
        read_vocabulary(save(content))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["café", "a", "cafe\u0301", "a "], "duplicate words: 'café', 'a'"),
        (["a", " "], "word 2 is empty"),
        (["a,b"], "'a,b' has a comma"),
        (["a\nb"], "line break"),
        (["a\0"], "control character"),
        (["a" * 201], "limit of 200"),
    ],
)
def test_bad_words(words, message):
    with pytest.raises(SemlakeError, match=f"^study.toml.*{message}"):
        check_words(words, "study.toml")
