"""What the user has set for Remit as a whole. Each face reads it once, and passes it in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Settings:
    """`home` is the state folder, with its links resolved. It may not exist yet.

    `named_home` is that folder as it was named, and `has_own_home` says that the user named it.
    The database's URL and the `notice_urls` can hold keys, so they are never shown. Nor is the
    `environment`, in which each provider of models has variables of its own.
    `public_url` is the address of a shared console, to which notices link.
    `backend` is the only sandbox to use, if any, and `mirror_parent` where mirrors should go.
    """

    home: Path
    named_home: Path
    has_own_home: bool = False
    database_url: str = field(default="", repr=False)
    notice_urls: str = field(default="", repr=False)
    traces: bool = False
    has_workers: bool = False
    public_url: str = ""
    backend: str = ""
    always_mirrors: bool = False
    mirror_parent: str = ""
    environment: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)


def read_settings() -> Settings:
    def variable(name: str) -> str:
        return os.environ.get(name, "").strip()

    home = Path(named).expanduser() if (named := variable("REMIT_HOME")) else _default_home()
    return Settings(
        home=home.resolve(),
        named_home=home,
        has_own_home=bool(named),
        database_url=variable("REMIT_DATABASE_URL"),
        notice_urls=variable("REMIT_NOTIFY"),
        traces=variable("REMIT_OTEL").lower() in ("1", "true"),
        has_workers=bool(variable("TEMPORAL_ADDRESS")),
        public_url=variable("REMIT_PUBLIC_URL").rstrip("/"),
        backend=variable("REMIT_SANDBOX").lower(),
        always_mirrors=bool(variable("REMIT_MIRROR")),
        mirror_parent=variable("REMIT_MIRROR_DIR") or variable("TMPDIR"),
        environment=dict(os.environ),
    )


def _default_home() -> Path:
    import platformdirs

    return platformdirs.user_state_path("remit")
