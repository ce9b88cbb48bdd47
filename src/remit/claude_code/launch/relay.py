"""Claude Code starts this as an MCP server. It only joins its standard streams to Remit's socket.

Run as `python -I -S relay.py SOCKET SERVER`, so it imports nothing but the standard library.
"""

import os
import socket
import sys
import threading


def main(path: str, server: str) -> None:
    remit = socket.socket(socket.AF_UNIX)
    # The whole path may be too long for an address.
    os.chdir(os.path.dirname(path))
    remit.connect(os.path.basename(path))
    remit.sendall(f"{server}\n".encode())

    def forward() -> None:
        try:
            while data := os.read(0, 1 << 16):
                remit.sendall(data)
        finally:
            os._exit(0)

    threading.Thread(target=forward, daemon=True).start()
    while data := remit.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
