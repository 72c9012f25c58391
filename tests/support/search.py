"""Searches everything that a lake, a cache or an export holds, however it is encoded."""

import io
import json
import zipfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from semlake.lake.store import Store


def holders(place, *texts):
    """Returns the files whose name or content has any of the texts, each with those that it has.

    `place` is a folder, a file or a bucket's address. Files are told by their first bytes, since a cache and
    unfinished work have no endings.
    """
    found = {}
    for name, content, path in _files(place):
        readings = [unquote(name), content.decode(errors="replace"), *_decoded(content, path)]
        if held := [text for text in texts if any(text in reading for reading in readings)]:
            found[name] = held
    return found


def _files(place):
    if str(place).startswith("s3://"):
        store = Store(place)
        for path in store.storage.find(store.root):
            yield store.layout.relative(path), store.storage.read(path), None
        return
    place = Path(place)
    assert place.exists()
    for path in place.rglob("*") if place.is_dir() else [place]:
        name = path.relative_to(place if place.is_dir() else place.parent).as_posix()
        yield name, path.read_bytes() if path.is_file() else b"", path


def _decoded(content, path):
    if content.startswith(b"PAR1"):
        with suppress(pa.ArrowException, OSError):  # a damaged one is still searched as bytes
            file = pq.ParquetFile(pa.BufferReader(content))
            yield from _strings([file.schema_arrow.names, file.read().to_pydict()])
    elif content[8:12] == b"DUCK":
        with duckdb.connect(str(path), read_only=True) as connection:
            names = "select schema_name, table_name from duckdb_tables()"
            tables = [f'"{schema}"."{table}"' for schema, table in connection.sql(names).fetchall()]
            for table in (*tables, "duckdb_tables()", "(select column_name, comment from duckdb_columns())"):
                yield from _strings(connection.sql(f"from {table}").to_arrow_table().to_pydict())
    elif zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            yield from (archive.read(name).decode(errors="replace") for name in archive.namelist())
    else:
        with suppress(ValueError):
            yield from _strings(json.loads(content))


def _strings(value):
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        yield "\n".join(text for each in value for text in _strings(each))
    else:
        yield str(value)
