"""Without a start token, a text's first token has no probability, and is missing from every sum of surprisals."""

import pyarrow as pa


def unscored_openings(items: pa.Table, texts: pa.Table) -> list[int | str | None]:
    """Returns the first token of each item where it was not scored, and None elsewhere. The tables' rows agree.

    Older data does not record the token, so the first word stands in for it.
    """
    rows = zip(texts["has_bos"].to_pylist(), texts["first_token"].to_pylist(), items["text"].to_pylist(), strict=True)
    return [
        None if has_start is not False else text.split(maxsplit=1)[0] if token is None else token
        for has_start, token, text in rows
    ]
