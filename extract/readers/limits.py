"""How large an input may be. Each limit is several times the largest real use."""

from semlake.lake.errors import SemlakeError

MAX_TABLE_BYTES = 2_000_000_000  # also keeps a column within Arrow's 32-bit offsets
MAX_TABLE_ROWS = 20_000_000
MAX_JSON_VALUES = 40_000_000  # a document is parsed whole, at some 100 bytes a value
MAX_COLUMNS = 1_000
MAX_LINE_CHARACTERS = 20_000_000
MAX_WORDS = 100_000
MAX_WORD_CHARACTERS = 200
MAX_POSITION = 100
MAX_TEXTS = 1_000_000
MAX_ACTIVATION_BYTES = 32_000_000_000
MAX_MATRIX_CELLS = 25_000_000  # of all participants together
MAX_MATRICES = 1_000
MAX_VECTOR_ROWS = 50_000_000
MAX_VECTOR_DIMENSIONS = 65_536


def check_limit(amount: int, limit: int, unit: str, where: object) -> None:
    if amount > limit:
        raise SemlakeError(f"{where} has more than the limit of {limit:,} {unit}. Use a smaller part of it.")
