"""A stream of frames in the browser."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from aamkit.core.pixels import to_rgb
from aamkit.core.types import Array
from aamkit.labelling.pictures import jpeg
from aamkit.labelling.server import open_browser, serving

PATIENCE = 1.0  # Seconds for which a request waits for a new frame.


class LiveView:
    """Holds the newest frame. It is encoded only if a browser asks, so a slow or absent one never delays the caller.

    Attributes:
        address: Of the page.
    """

    def __init__(self) -> None:
        self.address = ""
        self._changed = threading.Condition()
        self._count, self._caption = 0, ""
        self._image: Array | None = None

    def show(self, image: Array, caption: str = "") -> None:
        """Replace the frame, and the line of text under it."""
        image = image.copy()
        with self._changed:
            self._count, self._image, self._caption = self._count + 1, image, caption
            self._changed.notify_all()

    def frame(self, request: Request) -> Response:
        """The first frame other than the one that the page has `seen`."""
        seen = request.query_params.get("seen", "0")
        with self._changed:
            fresh = self._changed.wait_for(lambda: str(self._count) != seen, PATIENCE)
            count, image, caption = self._count, self._image, self._caption
        if not fresh or image is None:
            return Response(status_code=204)
        headers = {"x-count": str(count), "x-caption": quote(caption, errors="replace"), "cache-control": "no-store"}
        return Response(jpeg(to_rgb(image)), headers=headers, media_type="image/jpeg")


@contextmanager
def live_view(port: int = 0, browser: bool = True) -> Iterator[LiveView]:
    """Serve a page that shows whatever is given to `LiveView.show`, and open it in the `browser`."""
    view = LiveView()
    with serving([Route("/frame", view.frame)], "live.html", port) as view.address:
        if browser:
            open_browser(view.address)
        yield view
