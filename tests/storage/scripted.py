"""An object store on loopback, whose answers are written beforehand."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def scripted(*answers, tls=None):
    """A server that gives these statuses and bodies in turn, and then the last again. Yields it and its requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answers[min(len(requests), len(answers) - 1)]
            requests.append(self)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if status is not None:
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("ETag", '"1"')
                self.send_header("Last-Modified", self.date_time_string())
                self.end_headers()
                self.wfile.write(body.encode())

        do_PUT = do_DELETE = do_POST = do_GET

        def log_message(self, *_):
            pass

    with serving(Handler, tls) as url:
        yield url, requests


@contextmanager
def serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
