import pytest

from semlake.extract.readers.vocabulary import check_words, read_vocabulary
from semlake.lake.errors import SemlakeError

WORDS = ["null", "none", "nan", "true", "NA", "Dog", "dog", "word", "ice cream", "#tag", "=1+1"]


@pytest.mark.parametrize(
    ("header", "name"), [("", "a.txt"), ("Word\n", "a.csv"), ("# Nouns, few\n\n", "a.txt")]
)
def test_one_word_a_line(save, header, name):
    table = read_vocabulary(save(header + "\r\n".join(WORDS), name))
    assert table.to_pylist() == [{"word": word, "frequency": None, "category": None} for word in WORDS]


def test_a_table(save):
    content = "lemma;Word;Freq;category\nx; cafe\u0301 ;3,5;NA\ny;NA;NA;\nz;null;;idea\n"
    assert read_vocabulary(save(content)).to_pydict() == {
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
        (["a" * 201], "limit of 200"),
    ],
)
def test_bad_words(words, message):
    with pytest.raises(SemlakeError, match=f"^study.toml.*{message}"):
        check_words(words, "study.toml")
