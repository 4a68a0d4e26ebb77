"""s3_proxy.py DIR [PORT]: an unreliable way to the test's own store, on loopback at PORT.

It writes its own port to DIR/port and a line for each request to DIR/requests. With a DIR/tls.pem
it speaks TLS. With no PORT there is no store, and only the rules answer.

DIR/rules is read at every request. Each line is WHEN ACTION [ARGUMENT]..., and the first that
applies is obeyed. WHEN is @N for the Nth line of DIR/requests, a probability such as 0.1, or a
regular expression for "METHOD PATH". The actions:

    drop              close the connection, and pass nothing on
    lose              pass the request on, and close the connection instead of replying
    cut               send half of the reply
    delay SECONDS     wait up to that long, before and after passing it on
    late SECONDS      close the connection, and pass the request on that much later
    hold before|after make DIR/held and never reply, before or after passing it on
    pause             make DIR/held, and pass it on once that is gone
    reply STATUS CODE [MESSAGE]   answer so, and pass nothing on
    ignore HEADER     answer 200 where the store refused for that condition
    show              write the request's headers to DIR/headers, and answer 403
"""
import http.client
import http.server
import random
import re
import socket
import ssl
import sys
import threading
import time
import urllib.parse
from pathlib import Path

HOME = Path(sys.argv[1])
LOG_LOCK = threading.Lock()


def choose_rule(request):
    with LOG_LOCK, open(HOME / "requests", "a+") as log:
        print(request, file=log)
        log.seek(0)
        number = sum(1 for _ in log)
    for when, *action in map(str.split, (HOME / "rules").read_text().splitlines()):
        if when[0] == "@":
            applies = number == int(when[1:])
        elif when[0] == "0":
            applies = random.random() < float(when)
        else:
            applies = re.search(when, request)
        if applies:
            return action
    return ["pass"]


def refusal(status, code, *message):
    body = f"<Error><Code>{code}</Code><Message>{' '.join(message)}</Message></Error>".encode()
    return int(status), [("Content-Length", str(len(body)))], body


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def pass_on(self, body):
        store = http.client.HTTPConnection("127.0.0.1", int(sys.argv[2]))
        store.request(self.command, self.path, body or None, dict(self.headers))
        reply = store.getresponse()
        content = reply.read()
        store.close()
        headers = [each for each in reply.getheaders() if each[0].lower() != "transfer-encoding"]
        if not reply.getheader("Content-Length"):
            headers.append(("Content-Length", str(len(content))))
        return reply.status, headers, content

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def hold(self, body, moment):
        if moment == "after":
            self.pass_on(body)
        (HOME / "held").touch()
        self.rfile.read()
        self.close_connection = True

    def handle_any(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return self.hang_up()
        action, *arguments = choose_rule(f"{self.command} {urllib.parse.unquote(self.path)}")
        if action == "reply":
            return self.answer(*refusal(*arguments))
        if action == "show":
            (HOME / "headers").write_text(str(self.headers))
            return self.answer(*refusal(403, "Shown"))
        if action == "hold":
            return self.hold(body, *arguments)
        if action == "pause":
            (HOME / "held").touch()
            while (HOME / "held").exists():
                time.sleep(0.01)
        if action in ("drop", "late"):
            self.hang_up()
            if action == "drop":
                return None
        pause = float(arguments[0]) if action in ("delay", "late") else 0
        time.sleep(random.uniform(0, pause))
        status, headers, content = self.pass_on(body)
        if action == "late":
            return None
        time.sleep(random.uniform(0, pause))
        if action == "ignore" and status == 412 and arguments[0] in self.headers:
            return self.answer(200, [("ETag", '"0"'), ("Content-Length", "0")], b"")
        if action != "lose":
            self.answer(status, headers, content[: len(content) // (1 + (action == "cut"))])
        return self.hang_up() if action in ("lose", "cut") else None

    do_GET = do_PUT = do_HEAD = do_DELETE = handle_any


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], OSError):  # clients that vanish are the point
            super().handle_error(request, client_address)


def main():
    server = Server(("127.0.0.1", 0), Handler)
    if (HOME / "tls.pem").exists():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(HOME / "tls.pem")
        server.socket = context.wrap_socket(server.socket, server_side=True)
    (HOME / "port").write_text(f"{server.server_port}\n")
    server.serve_forever()


main()
