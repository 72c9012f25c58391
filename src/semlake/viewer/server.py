"""Serves the pages on this machine alone, to whoever has the token in the address."""

import re
import secrets
import socket
import threading
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Awaitable, Callable
from importlib.resources import files
from itertools import chain
from typing import Any

import duckdb
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import PlainTextResponse, Response, StreamingResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from semlake.analysis.report import wording
from semlake.analysis.stats.strings import shortened
from semlake.functions import udf_cause
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import PAGE
from semlake.lake.store import Store
from semlake.viewer.marks import kind_of
from semlake.viewer.page import ROWS_A_PAGE, Download, Nothing, Page
from semlake.viewer.pages import PAGES
from semlake.viewer.reader import Reader, Tables

HOST = "127.0.0.1"
OWN_HOSTS = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
"""Any port will do, since a tunnel may have another. Another name may be a web site's that points here."""
PAGE_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'"
)
REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'"
"""A lake may come from anyone, so its reports can run nothing either."""
HEADERS = {"Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
REPORT_FILE = re.compile(rf"{re.escape(PAGE)}|figures/[\w-]+\.(pdf|csv)")
TYPES = {"html": "text/html", "pdf": "application/pdf", "csv": "text/csv", "css": "text/css", "js": "text/javascript"}
STATIC = {
    "report.css": files("semlake.analysis.report") / "report.css",
    **{name: files("semlake.viewer") / "static" / name for name in ("viewer.css", "viewer.js")},
}


def serve(store: Store, port: int, announce: Callable[[str], None]) -> None:
    """Serves until it is interrupted. With the port 0, the system chooses a free one."""
    reader, token = Reader(store), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise SemlakeError(f"Port {port} cannot be used: {error.strerror}. Leave --port out for a free one.") from None
    with listener:
        threading.Thread(target=reader.check_large_files, daemon=True).start()
        # The log of requests would hold the token.
        config = uvicorn.Config(
            make_app(reader, token), log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=1
        )
        announce(f"http://{HOST}:{listener.getsockname()[1]}/{token}/")
        uvicorn.Server(config).run([listener])


def make_app(reader: Reader, token: str) -> FastAPI:
    app, templates = FastAPI(openapi_url=None), _templates()

    @app.middleware("http")
    async def guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        given = request.scope["path"].removeprefix("/").partition("/")[0]
        if not OWN_HOSTS.fullmatch(request.headers.get("host", "")):
            response = PlainTextResponse("The viewer answers only to 127.0.0.1 and localhost.", 403)
        elif not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
            response = PlainTextResponse("Open the whole address that `semlake view` printed, with its token.", 403)
        else:
            response = await call_next(request)
        response.headers.update(HEADERS)
        return response

    @app.get(f"/{token}/static/{{name}}")
    def static(name: str) -> Response:
        return _file(name, STATIC[name].read_bytes() if name in STATIC else None)

    @app.get(f"/{token}/reports/{{key}}/{{name:path}}")
    def report(key: str, name: str) -> Response:
        def read(tables: Tables) -> bytes | None:
            return tables.store.storage.read(tables.store.layout.report(urlsafe_b64decode(key).decode()) / name)

        try:
            return _file(name, reader.read(read) if REPORT_FILE.fullmatch(name) else None)
        except (ValueError, SemlakeError):
            return _file(name, None)

    def render(tables: Tables, path: str, state: dict[str, str]) -> Response | Download:
        page, problem, status = Page(tables, path or ".", state), "", 200
        try:
            PAGES[path](page)
        except Download as download:
            return download
        except Nothing as reason:
            problem = str(reason)
        except (SemlakeError, duckdb.Error) as error:
            if not tables.are_current():
                raise
            problem, status, page.shown = _cause(page, error), 500, {}
        if page.download:  # a browser would save a page under the file's name
            return PlainTextResponse(problem or "The page has no such table.", 404 if status == 200 else status)
        html = templates.get_template(f"{path or 'studies'}.html.jinja").render(
            page.shown, page=page, problem=problem, notices=list(dict.fromkeys(tables.notices)), lake=reader.address
        )
        return Response(html, status, {"Content-Security-Policy": PAGE_POLICY}, TYPES["html"])

    @app.get(f"/{token}/")
    @app.get(f"/{token}/{{path}}")
    def view(request: Request) -> Response:
        path, state = request.path_params.get("path", ""), dict(request.query_params)
        if path not in PAGES or any("\0" in each for each in state.values()):
            return _file(path, None)
        try:
            found = reader.read(lambda tables: render(tables, path, state), is_part="x-part" in request.headers)
            if not isinstance(found, Download):
                return found
            first = next(chunks := reader.as_csv(found.query))
        except (SemlakeError, duckdb.Error) as error:
            return PlainTextResponse(str(error), 500)
        attachment = {"Content-Disposition": f'attachment; filename="{found.name}.csv"'}
        return StreamingResponse(chain([first], chunks), headers=attachment, media_type=TYPES["csv"])

    return app


def _cause(page: Page, error: Exception) -> str:
    is_unbound = isinstance(error, duckdb.BinderException | duckdb.CatalogException)
    if is_unbound and page.tables.catalog.stale("tables", frozenset([page["study"]])):
        return "The study's tables are missing, or lack a column that this page reads. Run `semlake build`."
    return udf_cause(error)


def _file(name: str, content: bytes | None) -> Response:
    if content is None:
        return PlainTextResponse("The viewer has no such page.", 404)
    policy = {} if name.endswith(".pdf") else {"Content-Security-Policy": REPORT_POLICY}
    return Response(content, headers=policy, media_type=TYPES[name.rpartition(".")[2]])


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("semlake.viewer"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {"number": wording.number, "percent": wording.percent, "count": wording.count}
    templates.filters |= filters | {"shortened": shortened, "with_code": _with_code, "whole": "{:,.15g}".format}
    templates.globals |= {"kind_of": kind_of}
    templates.globals |= {"name": wording.name, "report_address": _report_address, "rows_a_page": ROWS_A_PAGE}
    return templates


def _with_code(message: str) -> Markup:
    return Markup(re.sub("`(.+?)`", r"<code>\1</code>", str(escape(message))))


def _report_address(study: str) -> str:
    """A study's name may have any character, and the report's own links are relative to its folder."""
    return f"reports/{urlsafe_b64encode(study.encode()).decode()}/{PAGE}"
