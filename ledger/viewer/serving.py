"""The server. The pages hold private text, so only someone with the printed URL may have them.

The token is the first part of the path: a cookie would also go to every other port of this machine.
"""

import hmac
import logging
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from wsgiref.util import shift_path_info

from flask import Flask, g
from waitress import wasyncore
from waitress.server import create_server
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from evalledger.domain.errors import EvidenceError, InputError, LedgerError, UnavailableError
from evalledger.reports.page import security_policy
from evalledger.reports.tones import Standing
from evalledger.viewer import jobs
from evalledger.viewer.checker import Checker, Visit
from evalledger.viewer.pages import NotReady, pages, render, templates
from evalledger.viewer.sources import Source

_LOOPBACK = "127.0.0.1"
_HEADERS = [
    ("Content-Security-Policy", f"{security_policy(is_served=True)}; frame-ancestors 'none'"),
    ("Referrer-Policy", "no-referrer"),
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
]
_REFUSAL = "Open the address that `evalledger view` printed, with its token.\n"


def _guarded(app: WSGIApplication, token: str) -> WSGIApplication:
    def guard(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        def start_with_headers(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            return start(status, [*headers, *_HEADERS], *rest)

        # Any port, since a tunnel may change it. It is a foreign name that rebinding needs.
        is_ours = environ.get("HTTP_HOST", "").partition(":")[0] in (_LOOPBACK, "localhost")
        has_token = hmac.compare_digest((shift_path_info(environ) or "").encode(), token.encode())
        answering = app if is_ours and has_token else Response(_REFUSAL, 403)
        return answering(environ, start_with_headers)

    return guard


def _application(checker: Checker) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.register_blueprint(pages)

    @app.before_request
    def begin() -> None:
        g.source = checker.source
        g.visit = Visit(checker)

    @app.teardown_request
    def end(_: BaseException | None) -> None:
        if visit := g.pop("visit", None):
            visit.close()

    @app.errorhandler(NotReady)
    def not_ready(_: NotReady) -> tuple[str, int]:
        return render("waiting.html"), 202

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> tuple[str, int]:
        told = Standing("none", error.name.capitalize(), error.description or "")
        return render("problem.html", problem=told, hint=None), error.code or 500

    @app.errorhandler(LedgerError)
    def failed(error: LedgerError) -> tuple[str, int]:
        is_wrong = isinstance(error, EvidenceError)
        headline = "The evidence is wrong" if is_wrong else "Could not be checked"
        told = Standing("bad" if is_wrong else "warn", headline, str(error))
        return render("problem.html", problem=told, hint=error.hint), 409 if is_wrong else 503

    return app


def _listen(app: WSGIApplication, port: int, sockets: dict[int, Any]) -> Any:
    if not 0 <= port < 2**16:
        raise InputError("BAD_USAGE", f"{port} is not a port", "Give 1 to 65535, or 0 for any.")
    try:
        return create_server(app, sockets, host=_LOOPBACK, port=port, ident="evalledger")
    except OSError as error:
        raise UnavailableError(
            "CANNOT_LISTEN",
            f"cannot listen on port {port}: {error.strerror}",
            "Give another --port, or none.",
        ) from error


@contextmanager
def serve(source: Source, port: int) -> Iterator[str]:
    """Gives the URL once the runs are listed, and raises if they cannot be."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    token, sockets = secrets.token_urlsafe(24), dict[int, Any]()
    with ExitStack() as stack:
        checker = stack.enter_context(closing(Checker(source)))
        stack.callback(wasyncore.close_all, sockets)
        server = _listen(_guarded(_application(checker), token), port, sockets)
        stack.callback(server.task_dispatcher.shutdown)
        with closing(Visit(checker, is_patient=True)) as visit:
            visit.get(jobs.LISTING)
        for name in templates().list_templates(["html"]):
            templates().get_template(name)
        loop = threading.Thread(target=server.run, name="viewer", daemon=True)
        loop.start()
        try:
            yield f"http://{_LOOPBACK}:{server.effective_port}/{token}/"
        finally:
            server.task_dispatcher.shutdown()
            # In the server's own thread, whose loop ends when no socket is left.
            server.trigger.pull_trigger(lambda: wasyncore.close_all(sockets))
            loop.join()
