"""The page's requests. Each is checked against a type, and answered on a thread."""

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aamkit.core.errors import AamkitError, LimitError, OutputError
from aamkit.io.labels.formats import WRITERS, output_format
from aamkit.labelling.exporting import Product
from aamkit.labelling.pictures import Part
from aamkit.labelling.proposals import Move
from aamkit.labelling.records import Edit, Instance, Region
from aamkit.labelling.session import Session
from aamkit.labelling.store import ConflictError

Asked = TypeVar("Asked")
MAX_REQUEST_BYTES = 64_000_000  # Hundreds of objects with the most landmarks.
STATUSES = {ConflictError: 409, LimitError: 413, OutputError: 507}
TITLES = {
    "coco": "COCO keypoints",
    "tps": "TPS (geomorph, MorphoJ)",
    "csv": "Plain CSV",
    "dlc": "DeepLabCut",
    "sleap": "SLEAP",
    "yolo": "YOLO pose",
    "dlib": "dlib XML",
    "cvat": "CVAT",
    "labelme": "LabelMe",
    "pts": "A .pts file for each image",
}


class About(Struct):
    key: str = ""
    after: str = ""
    by: Annotated[int, Meta(ge=-1, le=1)] = 0


class Listing(Struct):
    list: str
    first: Annotated[int, Meta(ge=0)] = 0
    count: Annotated[int, Meta(ge=1, le=100)] = 18
    search: str = ""


class Refit(Struct):
    key: str
    object: Instance
    box: Region | None = None
    move: Move | None = None


class Export(Struct):
    what: Product
    format: str = "coco"
    fits: bool = False

    def __post_init__(self) -> None:
        output_format("", self.format)


def routes(session: Session) -> list[Route]:
    def image(asked: About) -> object:
        catalogue = session.project.catalogue
        return session.image(catalogue.neighbour(catalogue.check(asked.key), asked.by) if asked.by else asked.key)

    def picture(part: Part) -> Response:
        catalogue = session.project.catalogue
        data = session.pictures.get(catalogue.path(catalogue.check(part.key)), part.passing).encode(part)
        return Response(data, media_type="image/jpeg", headers={"cache-control": "no-store"})

    return [
        _route("GET", "/status", About, lambda asked: session.status(asked.key)),
        _route("GET", "/schema", About, lambda _: session.store.notes.schema),
        _route("GET", "/image", About, image),
        _route("GET", "/next", About, lambda asked: session.next(asked.after)),
        _route("GET", "/picture", Part, picture),
        _route("GET", "/reference", About, lambda _: session.reference()),
        _route("GET", "/list", Listing, lambda asked: session.page(asked.list, asked.first, asked.count, asked.search)),
        _route("GET", "/formats", About, lambda _: [(name, TITLES.get(name, name)) for name in WRITERS]),
        _route("POST", "/edit", Edit, lambda edit: {"revision": session.edit(edit)}),
        _route("POST", "/refit", Refit, lambda asked: session.refit(asked.key, asked.object, asked.box, asked.move)),
        _route("POST", "/fit", About, lambda _: session.fit_rest()),
        _route("POST", "/export", Export, lambda asked: session.export(asked.what, asked.format, asked.fits)),
        _route("POST", "/cancel", About, lambda _: session.jobs.stop()),
    ]


def _route(method: str, path: str, kind: type[Asked], answer: Callable[[Asked], object]) -> Route:
    def respond(query: dict[str, str], body: bytes) -> Response:
        asked = msgspec.json.decode(body, type=kind) if method == "POST" else msgspec.convert(query, kind, strict=False)
        if isinstance(result := answer(asked), Response):
            return result
        return Response(_encoded(result), media_type="application/json", headers={"cache-control": "no-store"})

    async def endpoint(request: Request) -> Response:
        try:
            body = bytearray()
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_REQUEST_BYTES:
                    raise LimitError(f"a request may hold {MAX_REQUEST_BYTES:,} bytes")
            return await run_in_threadpool(respond, dict(request.query_params), bytes(body))
        except (AamkitError, msgspec.MsgspecError, UnicodeError) as error:
            text = str(error).encode(errors="replace")
            return Response(text, STATUSES.get(type(error), 400), media_type="text/plain")  # type: ignore[arg-type]

    return Route(path, endpoint, methods=[method])


def _encoded(value: Any) -> bytes:
    """JSON. The name of a file may hold bytes that are not text, which Python's own encoder escapes."""
    return json.dumps(value, default=msgspec.to_builtins).encode()
