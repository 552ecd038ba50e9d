"""The page that collects choices, served to this machine alone.

Every address starts with a random token, which other sites cannot know, and the Host and Origin headers must be ours,
which stops DNS rebinding. Faces are served by number from the prepared set, so no request ever names a file.
"""

import io
import json
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image

from facejax.data.faceset import FaceSet
from facejax.detection.align import head_crop
from facejax.errors import FacejaxError
from facejax.io.atomic import held
from facejax.preference.faces import list_faces, parents, prepare_faces
from facejax.preference.features import default_features, load_features
from facejax.preference.selection import selection_problem
from facejax.preference.session import Session
from facejax.progress import note, printable

_POLICY = (
    "default-src 'none'; img-src 'self'; connect-src 'self'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; "
    "frame-ancestors 'none'"
)


class RatingServer(ThreadingHTTPServer):
    """Serves one session's page on 127.0.0.1, at the secret address `url`."""

    def __init__(self, session: Session, faces: FaceSet, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.session = session
        self.faces = faces
        self.lock = threading.Lock()
        self.token = secrets.token_urlsafe(24)
        self.host = f"127.0.0.1:{self.server_port}"
        self.nonce = secrets.token_urlsafe(16)
        self.url = f"http://{self.host}/{self.token}/"


@contextmanager
def rating_server(
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    features: str = "",
    aligned: bool = False,
    goal: int = 200,
    port: int = 0,
    seed: int | None = None,
) -> Iterator[RatingServer]:
    """A server that is ready to `serve_forever()` at its `url`, adding to the choices in `output`.

    With a `seed`, the same answers lead to the same pairs.
    """
    if port > 65535:
        raise FacejaxError(f"a port is at most 65535, not {port}")
    path = Path(output).expanduser().resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with held(path.with_name(f".{path.name}.lock"), f"{output} is in use by another `facejax rate`"):
        photos = list_faces(data)
        model = load_features(features or default_features(data))
        faces = prepare_faces(photos, model.crop, aligned)
        problem = selection_problem(model, model.embed_crops(faces), parents(faces))
        session = Session(problem, faces.names.tolist(), path, goal, seed)
        with RatingServer(session, prepare_faces(photos, head_crop(400, 320), aligned), port) as server:
            yield server


class _Handler(BaseHTTPRequestHandler):
    server: RatingServer
    timeout = 30

    def do_GET(self) -> None:
        route = self._route()
        if route == "":
            page = resources.files(__package__).joinpath("rate.html").read_text(encoding="utf-8")
            self._send(200, "text/html; charset=utf-8", page.replace("NONCE", self.server.nonce).encode())
        elif route == "state":
            self._answer(lambda: True)
        elif route and route.isascii() and route.isdigit() and len(route) < 10 and int(route) < len(self.server.faces):
            jpeg = io.BytesIO()
            Image.fromarray(self.server.faces.pixels(np.array(int(route)))).save(jpeg, "JPEG", quality=92)
            self._send(200, "image/jpeg", jpeg.getvalue())
        else:
            self._send(404, "text/plain", b"Open the address that facejax rate printed.")

    def do_POST(self) -> None:
        if self._route() != "act":
            return self._send(404, "text/plain", b"Open the address that facejax rate printed.")
        try:
            request = json.loads(self.rfile.read(min(max(0, int(self.headers["Content-Length"])), 256)))
            turn = request["turn"]
            action = request["action"]
        except ValueError, TypeError, KeyError:
            return self._send(400, "text/plain", b"Expected a turn and an action.")
        self._answer(lambda: self.server.session.act(turn, action))

    def _route(self) -> str | None:
        """What follows the token, if the request is our own page's."""
        token, slash, route = self.path[1:].partition("/")
        ours = self.headers["Host"] == self.server.host and self.headers["Origin"] in (
            None,
            f"http://{self.server.host}",
        )
        return route if ours and slash and secrets.compare_digest(token.encode(), self.server.token.encode()) else None

    def _answer(self, change: Callable[[], bool]) -> None:
        """Make the change and send the state after it, with status 409 if it was refused."""
        try:
            with self.server.lock:
                accepted = change()
                state = self.server.session.state()
        except (OSError, FacejaxError) as error:
            note(f"error: nothing was saved: {error}")
            return self._send(500, "text/plain; charset=utf-8", printable(error).encode())
        self._send(200 if accepted else 409, "application/json", json.dumps(state).encode())

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        headers = {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Content-Security-Policy": _POLICY.format(self.server.nonce),
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The tab was closed or reloaded meanwhile.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Addresses hold the token, so they are not logged."""
