"""What a user puts in front of a shared console: TLS on one loopback port, relayed to another."""

import asyncio
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

from support.needs import program


@contextmanager
def tls_proxy(folder, port, target):
    """Its certificate is signed by itself."""
    pem = folder / "proxy.pem"
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pem]
    make = [program("openssl"), "req", "-x509", *new_key, "-out", pem, "-subj", "/CN=127.0.0.1"]
    subprocess.run(make, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    listening, over = threading.Event(), threading.Event()

    async def copy(reader, writer):
        try:
            while data := await reader.read(65536):
                writer.write(data)
        finally:
            writer.transport.close()

    async def relay(reader, writer):
        with suppress(OSError, asyncio.CancelledError):
            back_reader, back_writer = await asyncio.open_connection("127.0.0.1", target)
            await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))

    async def serve():
        server = await asyncio.start_server(relay, "127.0.0.1", port, ssl=context)
        listening.set()
        await asyncio.to_thread(over.wait)
        server.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        assert listening.wait(30)
        yield
    finally:
        over.set()
        thread.join()
