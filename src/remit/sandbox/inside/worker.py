"""The first code inside a sandbox. It is told its order over a channel, and imports not even `os`.

Remit sends marshalled values. What comes back is JSON, since Remit does not trust it.
"""

import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

CHANNEL = 3
HEADER = 4
READY = b"+"
CANNOT_START = 125


def frame(body: bytes) -> bytes:
    return len(body).to_bytes(HEADER, "big") + body


def main() -> "NoReturn":
    """The start of a worker that a backend's program has confined."""
    posix.closerange(CHANNEL + 1, 2**16)
    if len(sys.argv) > 1:
        from remit.sandbox.backends.linux import confine_sockets

        confine_sockets(sys.argv[1:])
    work()


def work() -> "NoReturn":
    order = marshal.loads(_receive())
    environment = order["environment"]
    if posix.getpid() == 1 or order["kind"] in ("exec", "script"):
        from remit.sandbox.inside.parent import stay_above

        stay_above(CHANNEL, order)
    posix.write(CHANNEL, READY)
    if not order.get("server"):
        # One stream carries all that it writes: the output of a command, the last words of a call.
        posix.dup2(*((2, 1) if order["kind"] == "serve" else (1, 2)))
        posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)
    if order["kind"] == "serve":
        _serve(order["path"], order["whole"], environment)
    posix.close(CHANNEL)
    if order["kind"] == "canary":
        from remit.sandbox.inside.probes import report

        posix._exit(report(order["targets"]))
    from remit.sandbox.inside.script import become, run_script

    if order["kind"] == "exec":
        posix._exit(become(order["argv"], environment))
    posix._exit(run_script(order["script"], environment))


def _receive() -> bytes:
    return _exactly(int.from_bytes(_exactly(HEADER), "big"))


def _exactly(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (more := posix.read(CHANNEL, min(size - len(data), 2**20))):
            posix._exit(0)
        data += more
    return bytes(data)


def _serve(path: list[str], whole: bool, environment: dict[str, str]) -> "NoReturn":
    """Answer calls until Remit hangs up. With `whole`, `import remit` gives the public package."""
    import json
    import os

    os.environ.clear()
    os.environ.update(environment)
    posix.set_inheritable(CHANNEL, False)
    sys.dont_write_bytecode = True
    sys.path += [entry for entry in path if entry not in sys.path]
    if whole:
        _finish_importing_remit()
    with open(CHANNEL, "wb") as replies:
        while True:
            function, payload = json.loads(_receive())
            try:
                reply = json.dumps({"value": _named(function)(payload)})
            except (Exception, SystemExit) as error:
                reply = json.dumps({"error": f"{type(error).__name__}: {error}"})
            replies.write(frame(reply.encode()))
            replies.flush()


def _named(function: str) -> "Any":
    module, _, name = function.partition(":")
    return getattr(__import__(module, fromlist=[name]), name)


def _finish_importing_remit() -> None:
    from importlib.machinery import SourceFileLoader

    package = sys.modules["remit"]
    package.__file__ = f"{package.__path__[0]}/__init__.py"
    SourceFileLoader("remit", package.__file__).exec_module(package)
