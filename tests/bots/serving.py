"""A scripted loopback HTTP API, for bots and tools."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Api:
    """Answers with each of `script` in turn: JSON, or (status, content type, text[, headers])."""

    def __init__(self):
        self.script, self.requests = deque(), []

    def __enter__(self):
        api = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
                seen = SimpleNamespace(line=f"{self.command} {self.path}", headers=self.headers)
                seen.body = json.loads(body) if body.startswith("{") else body
                api.requests.append(seen)
                answer = api.script.popleft() if api.script else {"text": "OK"}
                if not isinstance(answer, tuple):
                    answer = (200, "application/json", json.dumps(answer))
                status, content_type, text, *headers = answer
                self.send_response(status)
                for name, value in [("content-type", content_type), *headers]:
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            do_POST = do_DELETE = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


# A bot's server, to be started beside a bot.py that has reply(message, session).
SERVER = """
    import json, sys
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from types import SimpleNamespace
    import bot

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == "/health" else 503)
            self.end_headers()

        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["content-length"])))
            answer = bot.reply(sent["message"], SimpleNamespace(**sent["session"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    ThreadingHTTPServer.request_queue_size = 64
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
