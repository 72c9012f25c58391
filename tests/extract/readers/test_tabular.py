import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from semlake.extract.readers import limits, tabular
from semlake.extract.readers.cells import number_column
from semlake.extract.readers.layouts import Layout
from semlake.extract.readers.tabular import read_sheet
from semlake.lake.errors import SemlakeError

LAYOUTS = [Layout(("word", "n"))]
CLEAN = "word,n\ncafé,1\nNA,2\n"
ROWS = [{"word": "café", "n": "1"}, {"word": "NA", "n": "2"}]
FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed endings": "word,n\r\ncafé,1\nNA,2",
    "header case": " WORD ,N\ncafé,1\nNA,2\n",
    "spaces after commas": 'word, n\ncafé, "1"\nNA, 2\n',
    "blank rows": "\nword,n\n\ncafé,1\n,\n  \nNA,2\n\n",
    "title": "My words,\n" + CLEAN,
    "title with a comma": "Words, second draft\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# one, two\nword,n\n# three, four\ncafé,1\n#five\nNA,2\n",
    "trailing commas": "word,n,\ncafé,1,\nNA,2,,\n",
    "row index": '"","word","n"\n"1","café",1\n"2","NA",2\n',
    "joined files": "word,n\ncafé,1\nword,n\nNA,2\n",
}


@pytest.mark.parametrize("name", ["file.csv", "FILE.TSV.gz"])
@pytest.mark.parametrize("form", FORMS)
def test_everyday_forms_read_as_the_clean_file(save, form, name):
    assert read_sheet(save(FORMS[form], name), LAYOUTS).cells.to_pylist() == ROWS


def test_json_lines_and_parquet_cells_are_text(save, tmp_path):
    lines = '{"Word": true, "n": 1.50}\n\n{"Word": null, "n": 2, "tags": ["a", "b"]}\n'
    assert read_sheet(save(lines, "file.jsonl"), LAYOUTS).cells.to_pylist() == [
        {"word": "true", "n": "1.50", "tags": ""},
        {"word": "", "n": "2", "tags": "a, b"},
    ]
    pq.write_table(pa.table({"word": ["café", "NA"], "n": [1, 2]}), tmp_path / "a[1].parquet")
    assert read_sheet(tmp_path / "a[1].parquet", LAYOUTS).cells.to_pylist() == ROWS


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN.encode("cp1252"), "a.csv", "line 2 is not UTF-8 text: 'caf.,1'.*--encoding"),
        ("word,n\na,1\n".encode("utf-16-le"), "a.csv", "Save it as UTF-8"),
        ("", "a.csv", "is empty"),
        ("word,n\n", "a.csv", "no rows"),
        ("word,count\na,1\n", "a.csv", "no column `n`: its header reads `word`, `count`"),
        ("word,n,N\na,1,2\n", "a.csv", "several `n` columns"),
        ("word,n,x,X\na,1,2,3\n", "a.csv", "more than one column named `x`"),
        ("word,n,\na,1,2\n", "a.csv", "column 3 has values but no name"),
        ('word,n\n"a\nb",1\nc,1,5\n', "a.csv", "line 4 has a cell count of 3, not 2"),
        ("word,n\na,1\nb", "a.csv", "line 3 has a cell count of 1"),
        ('n,word\n1,"a\n2,b\n', "a.csv", "line 2 has a stray or unclosed quotation mark"),
        ('{"word": "a", "n": 1}\n{"word"', "a.jsonl", "line 2 is not valid JSON"),
        ('[{"word": "a", "n": 1}, 5]', "a.json", "row 2 is neither a JSON object"),
        ('{"word": ["a", "b"], "n": [1]}', "a.json", "columns of different lengths"),
        ('n\tword\n1\t" a\n2\tb "\n', "a.tsv", "line 2 has a stray.*2 lines that look like rows"),
        ('n,word\n1,"a\n2,b"\n', "a.csv", "line 2 has a stray.*2 lines that look like rows"),
        (CLEAN, "a.parquet", "not a whole Parquet file"),
        ("PK", "a.xlsx", "cannot be read as a spreadsheet"),
    ],
)
def test_bad_files_are_explained(save, content, name, message):
    with pytest.raises(SemlakeError, match=message):
        read_sheet(save(content, name), LAYOUTS)


def test_missing_and_truncated_files(save, tmp_path):
    cut = save(CLEAN, "a.csv.gz")
    cut.write_bytes(cut.read_bytes()[:-6])
    for path, message in {cut: "whole gzip", tmp_path: "folder", tmp_path / "b.csv": "not exist"}.items():
        with pytest.raises(SemlakeError, match=message):
            read_sheet(path, LAYOUTS)


@pytest.mark.parametrize(
    ("limit", "value", "unit"),
    [
        ("MAX_TABLE_BYTES", 10, "bytes\\."),
        ("MAX_TABLE_BYTES", 500, "bytes once unpacked"),
        ("MAX_TABLE_ROWS", 999, "rows"),
        ("MAX_COLUMNS", 1, "columns"),
        ("MAX_LINE_CHARACTERS", 5, "characters in a line"),
    ],
)
def test_limits(save, monkeypatch, limit, value, unit):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(SemlakeError, match=f"limit of {value} {unit}"):
        read_sheet(save("word,n\n" + "a,1\n" * 1000, "a.csv.gz"), LAYOUTS)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.csv", "A title\nword,n\n", '"one\ntwo ""three""",1\r\n,\n\n'),
        ("a.tsv.gz", "word\tn\r", "上\t1\r"),
        ("a.jsonl", "", '{"word": "\\"", "n": 1}\n'),
        ("a.jsonl", '["word", "n"]\n', '["a", 1]\n'),
    ],
)
def test_one_row_too_many_is_refused_before_any_is_parsed(save, monkeypatch, name, header, row):
    n_rows = 60_000  # which fill more than one block
    assert len(read_sheet(save((header + row * n_rows).encode("utf-16"), name), LAYOUTS, n_rows)) == n_rows
    monkeypatch.setattr(tabular, "_gather", None)
    monkeypatch.setattr(tabular, "read_records", None)
    with pytest.raises(SemlakeError, match="limit of 60,000 rows"):
        read_sheet(save((header + row * (n_rows + 1)).rstrip(), name), LAYOUTS, n_rows)


def test_a_long_json_document_is_refused_before_it_is_parsed(save, monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_VALUES", 3)
    with pytest.raises(SemlakeError, match="limit of 3 values in one JSON document"):
        read_sheet(save("[1, 2, 3, 4, broken", "a.json"), LAYOUTS)


def numbers(save, cells, delimiter=";", **options):
    content = f"word{delimiter}n\n" + "".join(f"a{delimiter}{cell}\n" for cell in cells)
    return number_column(read_sheet(save(content), LAYOUTS), "n", **options).tolist()


@pytest.mark.parametrize(
    ("cells", "delimiter", "expected"),
    [
        (["1,5", "1,234", "7"], ";", [1.5, 1.234, 7]),
        (["1,234,567", "1,234", "0.5"], ";", [1234567, 1234, 0.5]),
        (["1.234", " +0.5 ", "-1E3"], ";", [1.234, 0.5, -1000]),
        (["1.234"], ",", [1.234]),
        (["7,350", "6,500"], ";", [7.35, 6.5]),
    ],
)
def test_a_column_decides_what_its_marks_mean(save, cells, delimiter, expected):
    assert numbers(save, cells, delimiter) == expected


@pytest.mark.parametrize("cell", ["1,234", "1.234"])
def test_ambiguous_numbers_are_refused(save, cell):
    with pytest.raises(SemlakeError, match=f"line 3: `n` is '{cell}'.*either decimals or thousands"):
        numbers(save, ["7", cell], counts=True)


@pytest.mark.parametrize("cell", ["", "nan", "inf", "1e999", "5%", "1_000", "1,2,3"])
def test_what_is_no_number_is_refused(save, cell):
    with pytest.raises(SemlakeError, match="line 3: `n` is"):
        numbers(save, ["7", cell])


def test_readers_import_nothing_heavy():
    names = ["activations", "norms", "ratings", "sentences", "texts", "trials", "vectors", "vocabulary"]
    imports = ", ".join(f"semlake.extract.readers.{name}" for name in names)
    code = f"import sys, {imports}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "transformers", "datasets", "nltk"} & set(loaded.split())


@pytest.mark.parametrize(
    "ids", ["", '"{""ImportId"":""startDate""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n']
)
def test_the_rows_under_the_names_of_a_qualtrics_export_are_no_data(tmp_path, ids):
    (path := tmp_path / "survey.csv").write_text(
        f"StartDate,cue,response\nStart Date,The word,What comes to mind?\n{ids}2026-03-01,dog,cat\n"
    )
    assert read_sheet(path, [Layout(("cue", "response"))])["cue"].to_pylist() == ["dog"]
