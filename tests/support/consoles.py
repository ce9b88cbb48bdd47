"""The web console on loopback, and a client that can leave out or forge any part of a request."""

import http.client
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from html import unescape
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from remit.cli.worker import hand_over
from remit.console.console import Console
from remit.console.guard import Keys
from remit.console.pages.fleets import located
from remit.console.server import listen, server_for
from remit.runtime.lifecycle.dispatcher import Dispatcher
from remit.runtime.options import Options
from support.cli import REMIT
from support.model_server import calls, offered, results, text
from support.with_settings import open_journal

PATIENCE = 25


def desk_script(body):
    """For a Desk behind a ModelServer. Each agent answers with its last result."""
    if results(body):
        return text(results(body)[-1])
    if "poster" in offered(body):
        return calls(("poster", {"brief": "Reply to #7."}))
    return calls(("post", {"body": "hello"}))


class Page(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


def words(page):
    """What a page says, without its markup."""
    assert page.status == 200
    inline = re.sub('</?b>|<span class="after">|</span>(?=<b>)', "", page.text)
    return " ".join(unescape(re.sub("<[^>]*>", " ", inline)).split())


class Client:
    """Sends what a browser would to a console. A header of None is left out."""

    def __init__(self, port, origin=None):
        self.host, self.port, self.base, self.cookie = f"127.0.0.1:{port}", port, "", None
        self.origin = origin or f"http://{self.host}"

    def enter(self, link):
        """Open the link of a private console."""
        self.welcome = self.send("GET", f"/?{urlsplit(link).query}")
        self.base = self.welcome.headers["Location"].rstrip("/")
        self.cookie = self.welcome.headers["Set-Cookie"].partition(";")[0]
        return self

    def send(self, method, path, body=None, **headers):
        headers = {"Host": self.host, "Cookie": self.cookie, **headers}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        try:
            given = {name.replace("_", "-"): v for name, v in headers.items() if v is not None}
            connection.request(method, path, body, given)
            response = connection.getresponse()
            return Page(response.status, response.headers, response.read().decode())
        finally:
            connection.close()

    def get(self, path, **headers):
        return self.send("GET", self.base + path, **headers)

    def post(self, path, form, **headers):
        headers = {"Origin": self.origin, **headers}
        return self.send("POST", self.base + path, urlencode(form), **headers)

    def csrf_on(self, path):
        return re.search(r'name="csrf" value="([^"]+)"', self.get(path).text)[1]


@contextmanager
def serving(door_for, *fleets):
    """A console in a thread of this process, behind the door for its port. Yields both."""
    with listen(0) as listener, open_journal() as journal:
        port = listener.getsockname()[1]
        dispatcher = Dispatcher(journal, Options(notify=print), hand_over)
        console = Console(journal, door_for(port), [located(path) for path in fleets], dispatcher)
        server = server_for(console)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield console, port
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def console_here(*fleets):
    """A private console. Yields a Client, with `console` and `submit`."""
    with serving(Keys, *fleets) as (console, port):
        client = Client(port).enter(console.door.link)
        client.console = console
        client.submit = lambda path, **form: client.post(path, {"csrf": console.door.csrf, **form})
        yield client


def client_for(link):
    return Client(urlsplit(link).port).enter(link)


@contextmanager
def remit_serve(*arguments, env=None):
    """The real command. Yields its process, with the `link` that it printed."""
    command = [*REMIT, "serve", *map(str, arguments)]
    environment = {**os.environ, **(env or {})}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            process.link = process.stdout.readline().strip()
            yield process
        finally:
            process.terminate()
