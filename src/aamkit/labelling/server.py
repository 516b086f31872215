"""A web server that only its own user can reach: on the loopback interface, behind a random token."""

import os
import re
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aamkit.core.errors import OptionError

PAGE = Path(__file__).with_name("page")
# Stated here, since the system's own table of types may call a script plain text, which browsers refuse to run.
KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Any port will do, as an SSH tunnel may arrive from another one.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
POLICIES = [
    (b"content-security-policy", b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def guarded(routes: Sequence[Route], front: str, token: str) -> ASGIApp:
    """An application that offers `routes`, and the page's files with `front` first, below `/TOKEN/`.

    The token is part of the path and not a cookie, because browsers send cookies to every port of a host.
    """
    files = {path.name: path for path in PAGE.iterdir() if path.suffix in KINDS}

    def file(request: Request) -> Response:
        if path := files.get(request.path_params.get("name", front)):
            return Response(path.read_bytes(), media_type=KINDS[path.suffix])
        return PlainTextResponse("There is no such page.", 404)

    inner = Starlette(routes=[Mount(f"/{token}", routes=[*routes, Route("/", file), Route("/{name}", file)])])

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policies(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *POLICIES]
            await send(message)

        refusal = _refusal(scope, token)
        await (PlainTextResponse(refusal, 403) if refusal else inner)(scope, receive, send_with_policies)

    return app


def _refusal(scope: Scope, token: str) -> str | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    if not OWN_HOST.fullmatch(host):
        return "This server answers only to 127.0.0.1 and localhost."
    embedded = (
        headers.get("sec-fetch-site") in ("cross-site", "same-site") and headers.get("sec-fetch-dest") != "document"
    )
    if embedded or headers.get("origin", f"http://{host}") != f"http://{host}":
        return "This server answers only to its own page."
    if not secrets.compare_digest(scope["path"][1:].partition("/")[0].encode(), token.encode()):
        return "Open the whole address that aamkit printed. It changes each time that the command starts."
    return None


@contextmanager
def serving(routes: Sequence[Route], front: str, port: int = 0) -> Iterator[str]:
    """Run `guarded` routes on a thread, and give the page's address. Port 0 is any free one."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OptionError(f"port {port} cannot be used ({os.strerror(error.errno or 0)}): choose another") from error
    # Without this, the body of each small reply waits 40 ms for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    token = secrets.token_hex(16)
    config = uvicorn.Config(
        guarded(routes, front, token),
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="aamkit-server", daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
        finally:
            server.should_exit = True
            thread.join()


def open_browser(address: str) -> None:
    """Show a page, unless there is no screen, where Python would start a text browser in the terminal."""
    if sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
