"""A relay in front of the tests' own PostgreSQL server, which cuts a connection on cue."""

import socket
import threading
import time
from contextlib import suppress
from select import select

COMMIT = "the commit of a write"


class Proxy:
    """`cut(cue, how)` ends a connection at a client's nth message from then on, or at `COMMIT`.

    The message is `lost` on its way, arrives and goes `unanswered`, or arrives `late`, after the
    client has seen the connection end. With `for_good`, nobody can connect again.
    """

    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.cut(None, None)
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, cue, how, *, for_good=False):
        self._cue, self._how, self._for_good = cue, how, for_good
        self.messages, self.has_cut, self._has_written = 0, False, False

    def _is_cue(self, message):
        self.messages += 1
        self._has_written |= b"INSERT" in message
        is_commit = self._has_written and b"COMMIT\0" in message
        return not self.has_cut and self._cue in (self.messages, is_commit and COMMIT)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        address = ("127.0.0.1", self._server_port)
        with suppress(OSError), client, socket.create_connection(address) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select([client, server], [], [])[0][0]).recv(2**20):
                if source is client and self._is_cue(data):
                    self._interrupt(client, server, data)
                    break
                (server if source is client else client).sendall(data)

    def _interrupt(self, client, server, data):
        self.has_cut = True
        if self._for_good:
            self.close()
        if self._how == "late":
            client.close()
            time.sleep(0.1)
        if self._how != "lost":
            server.sendall(data)
            select([server], [], [], 1)
