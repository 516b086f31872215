from urllib.parse import urlsplit

import cv2
import httpx
import numpy as np
import psutil
import pytest

from aamkit.core.errors import OptionError
from aamkit.labelling.live import live_view


@pytest.fixture(scope="module")
def view():
    with live_view(browser=False) as view:
        yield view


@pytest.fixture(scope="module")
def client(view):
    with httpx.Client(base_url=view.address, trust_env=False) as client:
        yield client


def test_it_listens_on_the_loopback_interface_only(view):
    port = urlsplit(view.address).port
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]


def test_the_page_needs_the_token(view, client):
    root, token = view.address.rstrip("/").rsplit("/", 1)
    assert "default-src 'self'" in client.get("").headers["content-security-policy"]
    assert client.get("live.js").headers["content-type"].startswith("text/javascript")
    for path in ("/", "/live.js", "/frame", f"/{token[:-1]}/", f"/{token}0/", "/翼/"):
        reply = client.get(root + path)
        assert reply.status_code == 403
        assert token not in reply.text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ({"host": "example.test"}, 403),
        ({"host": "localhost.example.test"}, 403),
        ({"origin": "http://example.test"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "same-site", "sec-fetch-dest": "image"}, 403),
    ],
)
def test_tunnels_and_links_work_but_other_hosts_and_origins_do_not(client, headers, status):
    assert client.get("", headers=headers).status_code == status


@pytest.mark.parametrize("name", ["jsconfig.json", "..%2Fserver.py", "%2E%2E"])
def test_only_the_pages_own_files_are_served(client, name):
    assert client.get(name).status_code == 404


def test_a_port_in_use_is_named(view):
    with pytest.raises(OptionError, match="cannot be used"), live_view(urlsplit(view.address).port, browser=False):
        pass


def test_the_newest_frame_is_sent_as_it_was_when_shown(view, client):
    frame = np.zeros((20, 30, 3), np.uint8)
    view.show(frame, "old")
    frame[..., 0] = 200
    view.show(frame, "翼 <b>")
    frame[:] = 0
    reply = client.get("frame?seen=0")
    assert reply.headers["x-caption"] == "%E7%BF%BC%20%3Cb%3E"
    assert cv2.imdecode(np.frombuffer(reply.content, np.uint8), 1)[5, 5] == pytest.approx([0, 0, 200], abs=3)
