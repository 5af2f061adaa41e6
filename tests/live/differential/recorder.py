"""An extender that notes what the scheduler asks, and lets no pod be bound."""

from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import orjson

FITS = "fitted"


class Recorder(ThreadingHTTPServer):
    """The first filter for a pod that `lets_through` accepts passes, so that it is scored.

    Every other filter rejects all nodes as FITS, so that the scheduler counts its own reasons.
    """

    def __init__(self, lets_through):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.offered = defaultdict(list)
        self.victims = {}
        self._lets_through = lets_through

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def registration(self, *verbs):
        named = {f"{verb}Verb": verb for verb in verbs}
        return {"urlPrefix": self.url, "nodeCacheCapable": True, **named}

    def filter(self, request):
        name, nodes = request["Pod"]["metadata"]["name"], request["NodeNames"]
        self.offered[name].append(sorted(nodes))
        if len(self.offered[name]) == 1 and len(nodes) > 1 and self._lets_through(name):
            return {"NodeNames": nodes}
        rejected = dict.fromkeys(nodes, FITS)
        return {"NodeNames": [], "FailedNodes": rejected, "FailedAndUnresolvableNodes": rejected}

    def preempt(self, request):
        self.victims[request["Pod"]["metadata"]["name"]] = request["NodeNameToMetaVictims"]
        return {"NodeNameToMetaVictims": request["NodeNameToMetaVictims"]}

    def bind(self, _):
        return {"Error": "only recording"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = orjson.dumps(getattr(self.server, self.path.strip("/"))(request))
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def handle(self):
        with suppress(ConnectionError):  # The scheduler is killed when it has answered.
            super().handle()

    def log_message(self, *_):
        pass
