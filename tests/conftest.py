import os
import re

import pytest
from hypothesis import HealthCheck, settings
from support import networks, services
from support.sandboxing import BACKENDS, acting_before_start, working

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

PROVIDER_VARIABLE = re.compile(
    r"^(OPENAI|ANTHROPIC|OLLAMA|AZURE|GEMINI|GOOGLE|GITHUB|GH|BRAVE|OTEL|TEMPORAL)_"
    r"|^REMIT_(?!TEST_)|_API_KEY$|^(HF_TOKEN|(HTTPS?|ALL)_PROXY)$",
    re.IGNORECASE,
)

for name in [name for name in os.environ if PROVIDER_VARIABLE.search(name)]:
    del os.environ[name]
# Hundreds of tests start Remit in a new process, which would compile it afresh each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def remit_home(tmp_path_factory, monkeypatch):
    """Each test has its own state folder and mirrors, outside its `tmp_path`."""
    home = tmp_path_factory.mktemp("state") / "remit"
    monkeypatch.setenv("REMIT_HOME", str(home))
    monkeypatch.setenv("REMIT_MIRROR_DIR", str(home.parent))
    return home


@pytest.fixture(scope="session")
def postgres():
    with services.postgres_server("fsync=off") as url:
        yield url


@pytest.fixture(autouse=True)
def journal_kind(request, monkeypatch):
    """Tests marked `both_journals` run once on SQLite and once on PostgreSQL."""
    kind = getattr(request, "param", "sqlite")
    if kind == "postgres":
        url = services.new_schema(request.getfixturevalue("postgres"))
        monkeypatch.setenv("REMIT_DATABASE_URL", url)
    return kind


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_journals"):
        metafunc.parametrize("journal_kind", ["sqlite", "postgres"], indirect=True)


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    monkeypatch.setenv("REMIT_SANDBOX", working(request.param))
    return request.param


@pytest.fixture(params=["overlay", "mounted mirror", "moved mirror"])
def surface(request, monkeypatch):
    """Each way of showing a stage: the last is Landlock's, at a path of its own."""
    backend = "landlock" if request.param == "moved mirror" else "bubblewrap"
    monkeypatch.setenv("REMIT_SANDBOX", working(backend))
    monkeypatch.setenv("REMIT_MIRROR", "" if request.param == "overlay" else "1")
    return request.param


@pytest.fixture
def meanwhile(monkeypatch):
    """Registers what a person does once, after the next command has been given its stage."""
    return acting_before_start(monkeypatch)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return networks.make_certificates(tmp_path_factory.mktemp("certificates"))
