"""A loopback proxy in front of the API server that makes faults on demand.

`match` is a regular expression, searched for in "METHOD /path?query". A fault lasts for `times`
matching requests, or with times=None until clear().
"""

import http.client
import queue
import re
import socket
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson

_WATCH = re.compile(r"[?&]watch=(1|true)")
_HOP_HEADERS = {"connection", "content-length", "host", "transfer-encoding"}


@dataclass
class Request:
    line: str  # "METHOD /path?query"
    body: bytes
    time: float  # time.monotonic() on arrival
    status: int | None = None  # once known, even if the reply is then dropped


@dataclass
class _Fault:
    match: str
    times: int | None
    status: int | None = None
    retry_after: int | None = None
    request_delay: float = 0
    reply_delay: float = 0
    drop_reply: bool = False


class FaultProxy:
    """Use as a context manager; point clients at `url`, or give them `kubeconfig`."""

    def __init__(self, plane):
        self.plane = plane
        self.requests = []
        self._faults = []
        self._watch_delays = {}
        self._stalled = set()
        self._connections = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.kubeconfig = self.plane.kubeconfig_for(self.url)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in self._connections.copy():
            connection.cut()

    def seen(self, match=""):
        return [request for request in self.requests.copy() if re.search(match, request.line)]

    def answer(self, match, status, *, retry_after=None, times=None):
        """Answer with an error Status, and forward nothing."""
        self._faults.append(_Fault(match, times, status=status, retry_after=retry_after))

    def delay_request(self, match, seconds, *, times=None):
        """Forward late, even if the client has given up by then."""
        self._faults.append(_Fault(match, times, request_delay=seconds))

    def delay_reply(self, match, seconds, *, times=None):
        self._faults.append(_Fault(match, times, reply_delay=seconds))

    def drop_reply(self, match, *, times=None):
        """Forward, then close the client's connection without a reply."""
        self._faults.append(_Fault(match, times, drop_reply=True))

    def delay_watches(self, seconds, match=""):
        """Deliver each watch event that much later."""
        self._watch_delays[match] = seconds

    def stall_watches(self, match=""):
        """Hold back all that open and new watches send after their headers, until clear()."""
        self._stalled.add(match)

    def cut_watches(self, match=""):
        """Break the watches that are open now. Events held back on them are lost."""
        for connection in self._connections.copy():
            if connection.watch and re.search(match, connection.watch):
                connection.cut()

    def clear(self):
        """End every fault, and deliver the watch events that were held back."""
        self._faults, self._watch_delays, self._stalled = [], {}, set()

    def _take_fault(self, line):
        with self._lock:
            for fault in self._faults:
                if fault.times != 0 and re.search(fault.match, line):
                    if fault.times is not None:
                        fault.times -= 1
                    return fault
        return _Fault("", None)

    def _holds_back(self, line, arrived):
        age = time.monotonic() - arrived
        delayed = [match for match, delay in self._watch_delays.copy().items() if age < delay]
        return any(re.search(match, line) for match in [*self._stalled.copy(), *delayed])


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    """One client connection, with a connection of its own to the API server."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.proxy = self.server.proxy
        self.upstream = self.proxy.plane.connect()
        self.watch = None
        self.is_cut = threading.Event()
        self.proxy._connections.add(self)
        # A failure on either side reaches the other as a closed connection.
        with closing(self.upstream), suppress(OSError, http.client.HTTPException):
            super().handle()
            self.cut()
        self.proxy._connections.discard(self)

    def cut(self):
        self.is_cut.set()
        for end in filter(None, (self.connection, self.upstream.sock)):
            with suppress(OSError):
                socket.socket.shutdown(end, socket.SHUT_RDWR)  # below TLS, which is being read

    def log_message(self, *_):
        pass

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(f"{self.command} {self.path}", body, time.monotonic())
        self.proxy.requests.append(request)
        fault = self.proxy._take_fault(request.line)
        if fault.status:
            request.status = fault.status
            self._refuse(fault)
            return
        if self.proxy._closed.wait(fault.request_delay):
            return
        headers = {k.lower(): v for k, v in self.headers.items() if k.lower() not in _HOP_HEADERS}
        # Go clients send no credentials over plain HTTP.
        headers.setdefault("authorization", f"Bearer {self.proxy.plane.token}")
        self.upstream.request(self.command, self.path, body or None, headers)
        reply = self.upstream.getresponse()
        request.status = reply.status
        self.proxy._closed.wait(fault.reply_delay)
        if fault.drop_reply:
            self.close_connection = True
        elif reply.status == 200 and _WATCH.search(self.path):
            self._stream(request.line, reply)
        else:
            self._reply(reply.status, reply.getheaders(), reply.read())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def _refuse(self, fault):
        headers = [("Content-Type", "application/json")]
        if fault.retry_after is not None:
            headers.append(("Retry-After", fault.retry_after))
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": fault.status}
        self._reply(fault.status, headers, orjson.dumps(status | {"message": "injected fault"}))

    def _reply(self, status, headers, body):
        self._begin(status, headers, ("Content-Length", len(body)))
        self.wfile.write(body)

    def _begin(self, status, headers, framing):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _HOP_HEADERS:
                self.send_header(name, value)
        self.send_header(*framing)
        self.end_headers()

    def _stream(self, line, reply):
        self.watch = line
        self.upstream.sock.settimeout(None)
        self._begin(200, reply.getheaders(), ("Transfer-Encoding", "chunked"))
        chunks = queue.SimpleQueue()
        threading.Thread(target=_read_chunks, args=(reply, chunks), daemon=True).start()
        try:
            while self.watch:
                arrived, chunk = chunks.get()
                while self.proxy._holds_back(line, arrived) and not self.is_cut.wait(0.005):
                    pass
                if chunk is None or self.is_cut.is_set():
                    raise ConnectionResetError
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                if not chunk:
                    self.watch = None
        except OSError:
            self.cut()  # frees the reading thread
            raise


def _read_chunks(reply, chunks):
    """Queue (arrival time, bytes): empty bytes at a clean end, None at a broken one."""
    chunk = True
    while chunk:
        try:
            chunk = reply.read1(1 << 16)
        except (OSError, ValueError, AttributeError, http.client.HTTPException):
            chunk = None  # broken, or closed under us by the other thread
        chunks.put((time.monotonic(), chunk))
