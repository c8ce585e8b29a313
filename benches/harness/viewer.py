"""Stands in for an open dashboard page, so that a browser's own work is not counted."""

import json
import re
import threading
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import quote

from .catalog import BenchError
from .process import Child, Finished

# Ten times as often as the page, since a job may last only a second.
PERIOD_SECONDS = 0.1
ASSETS = Path(__file__).parents[2] / "src/web/assets"
PAGE = ["/", *(f"/{file.name}" for file in sorted(ASSETS.iterdir()) if file.suffix != ".html")]
# No screen is tall enough to show all of these at once. The page also shows one sink.
POLLED = ["/api/live", "/api/deliveries", "/api/waiting", "/api/rejects", "/api/history"]


def run_viewed(argv: list[str], env: dict[str, str], patience: float) -> Finished:
    """Runs a command that has `--listen`, and asks its dashboard until it ends."""
    ended = threading.Event()
    answered: list[str] = []
    with Child(argv, env) as child:
        viewer = threading.Thread(target=_view, args=(child, ended, answered))
        viewer.start()
        try:
            finished = child.finish(patience)
        finally:
            ended.set()
            viewer.join()
    if POLLED[0] not in answered:
        raise BenchError("the job ended before its dashboard had answered")
    return finished


def _view(child: Child, ended: threading.Event, answered: list[str]) -> None:
    while not (found := re.search(r"dashboard at http://([^/]+)/", child.said())):
        if ended.wait(0.005):
            return
    connection = HTTPConnection(found[1])
    paths = PAGE + POLLED
    # The job may end at any moment.
    with suppress(OSError, HTTPException):
        while not ended.is_set():
            sinks: list[str] = []
            for path in paths:
                connection.request("GET", path)
                response = connection.getresponse()
                if (body := response.read()) and response.status == 200:
                    answered.append(path)
                    if path == POLLED[0]:
                        sinks = list(json.loads(body)["status"]["sinks"])
            paths = POLLED + [f"/api/sink?text={quote(sink)}" for sink in sinks[:1]]
            ended.wait(PERIOD_SECONDS)
