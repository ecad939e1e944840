"""The online store that the catalog is exported from, played by a loopback server."""

import json
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from .catalog import ROWS


class Store(BaseHTTPRequestHandler):
    def do_GET(self):
        products = [
            {"name": row["name"], "price": int(row["price"]), "availability": row["availability"]}
            for row in ROWS
        ]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"products": products}).encode())


@contextmanager
def serving():
    """Yields the store's host and port."""
    with HTTPServer(("127.0.0.1", 0), Store) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()


def fetch_products():
    """A real project would name its store's URL in the contract, and need no function."""
    with serving() as address:
        connection = HTTPConnection(*address)
        connection.request("GET", "/products")
        return json.load(connection.getresponse())
