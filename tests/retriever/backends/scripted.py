"""A server that gives the answers in its `script` in turn, and then repeats the last."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.headers.get("Authorization"))
        script = self.server.script
        status, answer = script.pop(0) if script[1:] else script[0]
        self.send_response(status)
        self.send_header("Location", self.server.url + "/elsewhere")
        self.end_headers()
        self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def scripted_server(path, answer):
    with HTTPServer(("127.0.0.1", 0), Scripted) as served:
        served.url = f"http://127.0.0.1:{served.server_port}{path}"
        served.seen, served.script = [], [answer]
        thread = threading.Thread(target=served.serve_forever, args=(0.01,))
        thread.start()
        yield served
        served.shutdown()
        thread.join()
