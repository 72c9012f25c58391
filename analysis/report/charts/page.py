"""What a figure is drawn for: the report, or a journal's column."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Page(NamedTuple):
    width: float = 9.0
    """It is in inches. In the report, a figure may be narrower."""
    is_printed: bool = False
    """A printed figure has exactly that width, and its series differ in lightness and marker, not only in hue."""


page: ContextVar[Page] = ContextVar("semlake_page", default=Page())  # noqa: B039 (a Page cannot change)
PHONE = Page(4.0)


@contextmanager
def drawn_for(chosen: Page) -> Iterator[None]:
    token = page.set(chosen)
    try:
        yield
    finally:
        page.reset(token)
