"""A loopback proxy between the extender and the real API server, through which faults are let in."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from firstdone.kube.keys import NAMESPACE


class Proxy(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = plane.url
        self.token = plane.issue_token("firstdone", namespace=NAMESPACE)
        self.pool = urllib3.PoolManager(ca_certs=str(plane.certificate), retries=False, maxsize=16)
        # While it is clear, connections stay open and nothing comes down them.
        self.flowing = threading.Event()
        self.flowing.set()
        # Watches opened in an earlier era are never heard from again.
        self.era = 0
        # The status with which to refuse every write.
        self.refusal = None
        self.lists = 0
        self.kubeconfig = plane.nursery.new_file("kubeconfig")
        config = {
            "clusters": [{"name": "proxy", "cluster": {"server": f"http://127.0.0.1:{self.server_port}"}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        }
        self.kubeconfig.write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def silence(self):
        self.flowing.clear()
        self.era += 1

    def handle_error(self, request, client_address):
        """Broken connections are the point."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.command != "GET" and proxy.refusal:
            return self.send_error(proxy.refusal)
        proxy.flowing.wait()
        era = proxy.era
        proxy.lists += self.path.startswith("/api/v1/pods?limit")
        headers = {"Authorization": f"Bearer {proxy.token}", "Content-Type": self.headers["Content-Type"]}
        answer = proxy.pool.request(
            self.command, proxy.upstream + self.path, body=body, headers=headers, preload_content=False
        )
        self.send_response(answer.status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in answer.stream(2**16):
            if proxy.era == era and chunk:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if proxy.era == era:
            return self.wfile.write(b"0\r\n\r\n")
        # Stay connected until the client gives up.
        with suppress(OSError):
            return self.rfile.read()

    do_GET = do_POST = do_PUT = do_PATCH = forward

    def log_message(self, *_):
        pass
