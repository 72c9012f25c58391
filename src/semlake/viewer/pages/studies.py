"""The lake's studies."""

import shlex

from semlake.lake.layout import PAGE
from semlake.viewer.page import Nothing, Page

_STUDIES = """
    select study, question, models,
        case when is_running then 'running' when not is_complete then 'incomplete'
            when not is_current then 'out of date' else 'current' end as state,
        reason, progress, missing, format_bytes(n_bytes) as size
    from studies
    order by is_running desc, study"""


def studies(page: Page) -> None:
    page.state.clear()
    if not (rows := page.block("studies", _STUDIES).rows):
        raise Nothing("The lake has no studies yet. `semlake run quickstart` makes one.")
    store = page.tables.store
    for row in rows:
        row["quoted"] = shlex.quote(row["study"])
        row["has_report"] = store.storage.exists(store.layout.report(row["study"]) / PAGE)
