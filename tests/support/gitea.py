"""A real Gitea on loopback: a forge that sends webhooks, and an OpenID provider."""

import os
import pwd
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from support import needs
from support.services import eventually, free_port, running

PASSWORD = "not-a-real-password"
_SETTINGS = """
RUN_MODE = prod
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://localhost:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {folder}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[webhook]
ALLOWED_HOST_LIST = loopback
SKIP_TLS_VERIFY = true
[cron]
ENABLED = false
[actions]
ENABLED = false
"""


class Gitea:
    """`api` acts as the user `admin`. A browser knows it as localhost, a site of its own."""

    def __init__(self, port):
        self.url = f"http://localhost:{port}"
        self.client = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}/api/v1", auth=("admin", PASSWORD), timeout=60
        )

    def api(self, method, path, **body):
        response = self.client.request(method, path, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def add_user(self, name):
        account = {"username": name, "email": f"{name}@example.com", "password": PASSWORD}
        self.api("POST", "/admin/users", **account, must_change_password=False)

    def is_up(self):
        with suppress(httpx2.TransportError):
            return self.client.get("/version").is_success


@contextmanager
def gitea_server():
    program, port = needs.program("gitea"), free_port()
    folder = Path(tempfile.mkdtemp(prefix="remit-gitea-"))
    (folder / "app.ini").write_text(_SETTINGS.format(folder=folder, port=port))
    options = {"cwd": folder, "env": {"HOME": str(folder), "PATH": os.defpath, "USER": "git"}}
    if os.geteuid() == 0:
        # Gitea does not run as root, and another user may not reach root's copy of it.
        options["user"] = pwd.getpwnam("nobody").pw_uid
        program = shutil.copy(program, folder)
        for path in (folder, folder / "app.ini"):
            os.chown(path, options["user"], -1)
    command = [program, "--config", folder / "app.ini"]
    admin = ["--username", "admin", "--email", "admin@example.com", "--password", PASSWORD]
    try:
        for step in (["migrate"], ["admin", "user", "create", "--admin", *admin]):
            done = subprocess.run([*command, *step], capture_output=True, text=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
        gitea = Gitea(port)
        with running([*command, "web"], **options), gitea.client:
            eventually(gitea.is_up, what="Gitea")
            yield gitea
    finally:
        shutil.rmtree(folder)
