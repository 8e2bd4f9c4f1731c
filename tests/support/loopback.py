"""An HTTP server on loopback, under the tests' provider, witness and timestamp authority."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(headers["content-length"]))
        status, body, headers = self.server.reply_to(self.path, headers, sent)
        if status is None:
            self.close_connection = True
            return
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Loopback(ThreadingHTTPServer):
    """It serves while it is entered."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)

    def reply_to(self, path, headers, body):
        """The status, bytes and headers to send. With no status the connection is dropped."""
        raise NotImplementedError

    def handle_error(self, request, address):
        """A client that gave up is part of many tests."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
