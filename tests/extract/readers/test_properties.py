import pandas as pd
import pytest

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.properties import read_properties
from semlake.extract.readers.sheet import Tally, tally_of
from semlake.extract.readers.texts import read_texts
from semlake.extract.readers.vocabulary import read_vocabulary
from semlake.lake.errors import SemlakeError

TWO_HEADERS = [
    ["Words", "Length", "AROU", "", "VAL", ""],
    ["", "", "M", "N", "M", "N"],
    ["lamp", 4, 3.25, 31, 5.75, 32],
    ["storm", 5, 6.5, 33, 3.5, 34],
]


@pytest.fixture
def table(tmp_path):
    def write(rows, name):
        frame, path = pd.DataFrame(rows, dtype=object), tmp_path / name
        if name.endswith(".xlsx"):
            frame.to_excel(path, index=False, header=False)
        else:
            frame.to_csv(path, index=False, header=False, sep="\t" if name.endswith(".tsv") else ",")
        return path

    return write


def numbers(source, word):
    return {row["property"]: row["number"] for row in read_properties(source).to_pylist() if row["word"] == word}


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_two_header_rows_give_one_name_a_column(table, name):
    path = table(TWO_HEADERS, name)
    assert numbers(path, "storm") == {"length": 5, "arou_m": 6.5, "arou_n": 33, "val_m": 3.5, "val_n": 34}
    listed = InputFile(path, columns=["word", "", "arousal", "", "valence", ""])
    assert numbers(listed, "lamp") == {"arousal": 3.25, "valence": 5.75}
    assert numbers(InputFile(path, columns={"valence": "VAL_M"}), "lamp")["valence"] == 5.75


def test_only_the_answers_of_a_log_are_a_property(save):
    path = save('subject,time_elapsed,word,response\np1,70,,1\np1,512,dog,"{""Q0"":4}"\np1,900,cat,null\n')
    assert (numbers(path, "dog"), numbers(path, "cat")) == ({"response": 4}, {})
    assert numbers(InputFile(path, columns={"Valence": "response"}), "dog") == {"valence": 4}


def test_a_row_with_no_property_is_counted(save):
    rows = read_properties(save("subject,trial,word,size,age\np1,1,dog,,\np1,2,cat,,3\n"))
    assert (rows["property"].to_pylist(), tally_of(rows)) == (["age"], Tally(rows=2, without_answer=1))


@pytest.mark.parametrize("read", [read_properties, read_vocabulary])
@pytest.mark.parametrize("cell", ["#DIV/0!", "about 3", "-"])
def test_one_dirty_cell_among_numbers_is_refused_with_its_line(save, read, cell):
    with pytest.raises(SemlakeError, match=f"line 4: `weight` is '{cell}', but the column has numbers"):
        read(save(f"participant,word,weight\np1,dog,1\np1,cat,2\np1,cow,{cell}\n"))


def test_classes_may_look_like_numbers_now_and_then(save):
    assert read_properties(save("word,kind\na,x\nb,y\nc,3\n"))["value"].to_pylist() == ["x", "y", "3"]


@pytest.mark.parametrize("name", ["a.tsv", "a.xlsx"])
@pytest.mark.parametrize("count", ["1.200", "1\u00a0200"])
def test_thousands_beside_decimal_commas_are_refused(table, name, count):
    with pytest.raises(SemlakeError, match=" 2: `count` is"):
        read_properties(table([["word", "size", "count"], ["dog", "4,5", count], ["cat", "3", "14"]], name))


def test_a_spreadsheet_tells_its_numbers_from_its_text(table):
    rows = [["word", "size", "count"], ["dog", "4,5", 1.125], ["cat", 3, 350]]
    assert numbers(table(rows, "a.xlsx"), "dog") == {"size": 4.5, "count": 1.125}
    with pytest.raises(SemlakeError, match=r"row 2: `size` is '1.200'.*decimals or thousands"):
        read_properties(table([["word", "size"], ["dog", "1.200"], ["cat", 3.5]], "a.xlsx"))


def test_a_row_of_sums_is_no_text(table):
    rows = [["id", "text", "score"], ["a", "One.", 1], ["b", "Total", 2], ["Total", "", 3]]
    with pytest.raises(SemlakeError, match="row 4: `item` is 'Total', a row of sums"):
        read_texts(table(rows, "a.xlsx"))
    assert len(read_texts(table(rows[:3], "a.xlsx"))) == 2


def test_addresses_and_dates_are_text_but_a_slip_among_numbers_is_not(save):
    header = "subject,word,size,IPAddress,date\n"
    path = save(header + "p1,dog,1,192.0.2.7,12.03.2026\np2,cat,2,203.100.113.200,1.4.26\n")
    assert numbers(path, "cat") == {"size": 2}
    for sizes in (["1.2.3", "4", "5"], ["1.234.567"] * 3):
        with pytest.raises(SemlakeError, match="line 2: `size` is"):
            read_properties(save(header + "".join(f"p1,dog,{size},,\n" for size in sizes)))
