"""Who is measured, and the environment of each."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

TURNS_A_CHILD = 4
CLIENTS = Path(__file__).resolve().with_name("clients")
CACHE = Path(__file__).resolve().parents[2] / ".cache" / "bench"
# Much of a peer's figures is the SDK's, so each gets the versions that Remit has.
SDK = (
    *(f"{name}[aiohttp]=={version(name)}" for name in ("openai", "anthropic")),
    f"aiohttp=={version('aiohttp')}",
)


@dataclass(frozen=True)
class Contender:
    """Only a peer has `packages`, and the first of them names its environment."""

    name: str
    arguments: tuple[str, ...]
    packages: tuple[str, ...] = ()
    journaled: bool = False
    on_claude: bool = False

    @property
    def environment(self) -> Path:
        return CACHE / self.packages[0].partition("==")[0].partition("[")[0]

    @property
    def python(self) -> str:
        return str(self.environment / "bin/python") if self.packages else sys.executable


def _client(name: str) -> tuple[str]:
    return (str(CLIENTS / f"on_{name}.py"),)


def _peer(name: str, client: str, *packages: str) -> Contender:
    pinned = packages[0].partition("==")[2]
    return Contender(name.format(pinned), _client(client), (*packages, *SDK))


_CLAUDE = "anthropic:claude-sonnet-5-6,window=10000000"
_COMMAND = ("-m", "remit", "run", "--workspace", "workspace", "fleet")
REMIT = Contender("Remit, as a library", _client("remit"), journaled=True)
COMMAND = Contender("Remit, `remit run`", _COMMAND, journaled=True)
AGNO = _peer("Agno {}", "agno", "agno==3.1.10")
CONTENDERS = (
    Contender("bare aiohttp loop (the floor)", _client("aiohttp")),
    REMIT,
    COMMAND,
    AGNO,
    _peer("Pydantic AI {}", "pydantic_ai", "pydantic-ai-slim[openai]==2.85.0"),
    _peer("OpenAI Agents {}", "openai_agents", "openai-agents==0.28.0"),
    _peer("deepagents {}", "deepagents", "deepagents==0.7.32", "langchain-openai==1.8.11"),
)
# On Anthropic's wire, against the fastest peer alone.
ON_CLAUDE = (
    replace(COMMAND, arguments=(*_COMMAND, f"--model={_CLAUDE}"), on_claude=True),
    replace(AGNO, on_claude=True),
)


def install(peer: Contender) -> None:
    """Make the peer's environment, unless it is there already."""
    stamp, wanted = peer.environment / "installed.txt", "\n".join([sys.version, *peer.packages])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"installing {' '.join(peer.packages)}", file=sys.stderr)
    shutil.rmtree(peer.environment, ignore_errors=True)
    if uv := shutil.which("uv"):
        make = [uv, "venv", "--quiet", "--python", sys.executable]
        fill = [uv, "pip", "install", "--quiet", "--python", peer.python]
    else:
        make = [sys.executable, "-m", "venv"]
        fill = [peer.python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    for command in ([*make, str(peer.environment)], [*fill, *peer.packages]):
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise SystemExit(f"cannot make the environment of {peer.name}")
    stamp.write_text(wanted)


def variables(home: Path, url: str, on_claude: bool) -> dict[str, str]:
    """A client's whole environment: no key, proxy or tracing setting of the user's is in it."""
    provider = "ANTHROPIC" if on_claude else "OPENAI"
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": str(home),
        "REMIT_HOME": str(home / "remit"),
        f"{provider}_BASE_URL": url,
        f"{provider}_API_KEY": "not-a-key-but-as-long-as-one",
        "AGNO_TELEMETRY": "false",
        "LANGSMITH_TRACING": "false",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    }
