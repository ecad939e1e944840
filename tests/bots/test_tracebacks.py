"""A failure shows the bot's traceback, and not its log."""

import shutil
import sys

import pytest

from tests.support.paid import numbered

# As uvicorn does, it answers first and logs afterwards.
PYTHON = """
import http.server, os, sys, time, traceback
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        try:
            {}["sku"]
        except KeyError:
            self.send_error(500)
            time.sleep(0.2)
            traceback.print_exc()
            print("DEBUG chatter\\n" * 30, file=sys.stderr)
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""
NODE = """
require("http").createServer((request, response) => {
  response.writeHead(500).end();
  setTimeout(() => console.error(new Error("sku").stack, "\\nDEBUG chatter".repeat(30)), 200);
}).listen(process.env.PORT, "127.0.0.1");
"""


@pytest.mark.parametrize(
    ("program", "code", "error"),
    [(sys.executable, PYTHON, "KeyError: 'sku'"), ("node", NODE, "Error: sku")],
    ids=["python", "node"],
)
def test_a_server_that_logs_after_its_500(paid, program, code, error):
    if not shutil.which(program):
        pytest.skip("needs Node")
    paid.write("server.cjs", code)
    http = {"start": f"{program} server.cjs", "url": "http://127.0.0.1:{port}/"}
    paid.configure({"python": None, "http": http})
    paid.flow("a", *numbered(1))
    for command in (["run", "--flow", "a"], ["doctor"]):
        text = paid.cli(*command).text
        assert error in text and "server.cjs" in text and "chatter" not in text
