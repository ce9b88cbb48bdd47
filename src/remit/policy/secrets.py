"""Files that commonly hold secrets. They are hidden unless a rule spells out their name."""

import re
from collections.abc import Sequence
from fnmatch import translate
from functools import lru_cache
from itertools import pairwise

from remit.policy.patterns import below, fits, fold

SECRETS = (
    *(".env", ".env.*", ".env-*", ".env_*", ".env~", "*.env", ".envrc*"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("*.tfstate", "*.tfstate.*", ".terraformrc", "credentials.tfrc.json"),
    *(".aws", ".azure", ".gnupg", ".kube", ".ssh", ".docker", "kubeconfig"),
    *(".netrc", "_netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf"),
    *(".htpasswd", ".vault-token", "credentials.json", "application_default_credentials.json"),
    *(".credentials.json", ".claude.json", "credentials.toml", "credentials.db", "npmrc"),
    *("access_tokens.db", "legacy_credentials", "rclone.conf", "preactivate", "postactivate"),
    *(".s3cfg", ".boto", ".databrickscfg", ".oci", ".password-store", ".mozilla"),
    *(".bash_history", ".zsh_history", "fish_history", ".psql_history", ".mysql_history"),
)
# Files whose name means a secret only in a certain folder.
SECRET_PLACES = (
    *(".cargo/credentials", ".gem/credentials", "share/gem/credentials", ".config/git/credentials"),
    *(".config/gh/hosts.yml", ".config/glab-cli/config.yml", ".config/hub", ".m2/settings.xml"),
    *(".codex/auth.json", ".gemini/oauth_creds.json", "share/opencode/auth.json"),
    *(".composer/auth.json", ".config/composer/auth.json", ".config/containers/auth.json"),
    *("huggingface/token", "huggingface/stored_tokens", "pypoetry/auth.toml"),
    *(".gradle/gradle.properties", ".config/sops/age", ".config/doctl/config.yaml"),
    *(".config/github-copilot", ".config/netlify", ".config/op", ".fly/config.yml"),
    *(".local/share/keyrings", "library/keychains", ".config/google-chrome", ".config/chromium"),
    # As cookiecutter-django has them. The rest of `.envs` may be virtualenvs.
    *(".envs/.local", ".envs/.dev", ".envs/.development", ".envs/.test"),
    *(".envs/.staging", ".envs/.prod", ".envs/.production"),
)
# The user's settings for package managers, which can hold a registry's token. These count only in
# the home folder, since a project needs its own files of the same names.
HOME_PLACES = (
    *(".bundle/config", ".gemrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/.bunfig.toml"),
    *(".pip/pip.conf", ".config/pip/pip.conf", "library/application support/pip/pip.conf"),
    *(".config/uv/uv.toml", ".config/pdm/config.toml", ".condarc", ".config/pnpm/rc"),
    *(".cargo/config", ".cargo/config.toml", ".config/go/env", ".hex/hex.config"),
    *(".nuget/nuget/nuget.config", ".config/nuget/nuget.config"),
)
_PLACES = (*SECRET_PLACES, *HOME_PLACES)
_LAST_NAMES = frozenset(place.rpartition("/")[2] for place in _PLACES)
# The variables that move a secret, each with its usual place in the home folder.
MOVERS = {
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_CACHE_HOME": ".cache",
    "CARGO_HOME": ".cargo",
    "CODEX_HOME": ".codex",
    "COMPOSER_HOME": ".composer",
    "GH_CONFIG_DIR": ".config/gh",
    "GLAB_CONFIG_DIR": ".config/glab-cli",
    "GRADLE_USER_HOME": ".gradle",
    "HF_HOME": ".cache/huggingface",
    "BUNDLE_USER_CONFIG": ".bundle/config",
    "CONDARC": ".condarc",
    "GOENV": ".config/go/env",
    "PIP_CONFIG_FILE": ".config/pip/pip.conf",
    "UV_CONFIG_FILE": ".config/uv/uv.toml",
    **dict.fromkeys(("NPM_CONFIG_USERCONFIG", "npm_config_userconfig"), ".npmrc"),
    **dict.fromkeys(("NPM_CONFIG_GLOBALCONFIG", "npm_config_globalconfig"), ".npmrc"),
    **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), ".aws"),
    "AWS_WEB_IDENTITY_TOKEN_FILE": ".aws",
    "AZURE_CONFIG_DIR": ".azure",
    "DOCKER_CONFIG": ".docker",
    "GNUPGHOME": ".gnupg",
    "GOOGLE_APPLICATION_CREDENTIALS": "credentials.json",
    "KUBECONFIG": ".kube",
    "NETRC": ".netrc",
    "PASSWORD_STORE_DIR": ".password-store",
    "PGPASSFILE": ".pgpass",
    "RCLONE_CONFIG": "rclone.conf",
    "SOPS_AGE_KEY_FILE": ".config/sops/age",
    "TF_CLI_CONFIG_FILE": ".terraformrc",
}
_SAMPLES = ("example", "sample", "template", "dist")
_HARMLESS = (
    *(f".{word}" for word in (*_SAMPLES, "pub")),
    *(f".env{gap}{word}" for gap in ("", "_", "-") for word in _SAMPLES),
)
_BACKUP = re.compile(
    # What people, editors, `sed -i` and `patch` add to the name of a file's copy.
    r"^#(?=.*#$)|(~|#|[._-](bak|backup|old|orig)|\.(save|swo|swp))$"
    # What file managers, browsers and an editor's local history put before its extension.
    r"|(( -)? copy( \d+)?| \((copy|\d+)\)|_\d{14})(?=(\.\w+)?$)"
)
# Source is often named `env.ts` or `app.env.ts`, so after `env` only these words mean a copy.
_COPY = (
    r"(bak|bkp?|backup|copy|old|orig|new|saved?|te?mp|secrets?|private"
    r"|local|dev(elopment)?|test(ing)?|qa|uat|stag(e|ing)|prod(uction)?|live)\d*"
)
# The names that people give to copies of an environment file. The first fits `.env` too, so that a
# rule for `.env*` spells them.
_ENV_COPIES = (
    rf".*\.env(\d|{_COPY})?",
    rf"(.+\.)?env(\.({_COPY}|txt))+",
    # Not `env_dev` or `env-prod`. See also `telling_names`.
    r"(.+\.)?env[_-](bak|bkp?|backup|copy|old|orig|saved?|secrets?)\d*(\.txt)?",
    # Not the files of direnv or Envoy, `.environment`, or virtualenvs in `.envs` or `.env312`.
    r"\.env(?!rc|oy|iron|(s|3\d\d?)\Z)[a-z0-9][\w-]*",
)
KINDS = (*map(translate, SECRETS), rf"(?:{'|'.join(_ENV_COPIES)})\Z")
_EACH = tuple(map(re.compile, KINDS))
_ANY = re.compile("|".join(KINDS))
_ONLY_OF_FILE = re.compile(r"(?i)env[_-][a-z]+\d*")

_CERTIFICATE = b"-----BEGIN CERTIFICATE-----"
_BLOCK = re.compile(re.escape(_CERTIFICATE) + rb"[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
LARGEST_CERTIFICATE = 4 << 20


@lru_cache(maxsize=65536)
def is_secret(name: str) -> bool:
    return any(_ANY.match(each) and not each.endswith(_HARMLESS) for each in _names(name))


@lru_cache(maxsize=65536)
def may_be_secret(name: str) -> bool:
    """Whether a file of this name is a secret anywhere."""
    return is_secret(name) or not _LAST_NAMES.isdisjoint(_names(name))


def telling_names(names: Sequence[str], *, folder: bool) -> list[str]:
    """A folder named `env_old` or `env-secrets` is a virtualenv or source, unlike such a file."""
    last = len(names) - (not folder)
    return [n for at, n in enumerate(names) if at == last or not _ONLY_OF_FILE.fullmatch(n)]


def places_on(path: str, home: str | None = None) -> list[str]:
    """The secret places that `path` is, or is a backup of, or lies in."""
    if not any(map(may_be_secret, names := path.split("/"))):
        return []
    plain = "".join(f"{_names(name)[1]}/" for name in names)
    found = [place for place in SECRET_PLACES if f"/{place}/" in plain]
    if home and (inside := below(fold(path), fold(home))):
        own = "/".join(_names(name)[1] for name in inside)
        found += [own] if own in HOME_PLACES else []
    return found


def usual_places() -> set[str]:
    """Where the secrets that can be moved lie in a home folder."""
    folders = {"share": ".local/", "huggingface": ".cache/", "pypoetry": ".config/"}
    places = {folders.get(place.partition("/")[0], "") + place for place in _PLACES}
    return places | set(filter(is_secret, MOVERS.values()))


def places_spelt(segments: Sequence[str]) -> set[str]:
    """The secret places whose name and folder a rule with these segments writes out."""
    pairs = {f"/{fold(folder)}/{fold(name)}" for folder, name in pairwise(segments)}
    names = set(map(fold, segments))
    return {place for place in _PLACES if place in names or f"/{place}".endswith(tuple(pairs))}


def _names(name: str) -> tuple[str, str]:
    """`name`, and that of the file of which it is a backup."""
    return fold(name), _BACKUP.sub("", fold(name))


def spells(segment: str, name: str) -> bool:
    """Whether a segment of a rule names the kind of secret that `name` is, as `*.pem` does."""
    if not fits(segment, name):
        return False
    written = fold(segment)
    readings = (*_names(written), written.rstrip("*"), written.rstrip("*") + ".*")
    return any(
        any(map(kind.match, _names(name))) and any(map(kind.match, readings)) for kind in _EACH
    )


def may_be_certificate(name: str) -> bool:
    """Whether only its content can tell if a file of this name is a secret."""
    name = fold(name)
    return name.endswith(".pem") and sum(bool(kind.match(name)) for kind in _EACH) == 1


def is_certificate(content: bytes) -> bool:
    """Whether a PEM file holds certificates, and besides them only comments."""
    if len(content) > LARGEST_CERTIFICATE or _CERTIFICATE not in content:
        return False
    lines = _BLOCK.sub(b"", content).splitlines()
    # Curl's bundle puts an underlined title above each certificate.
    titles = {at - 1 for at, line in enumerate(lines) if line.startswith(b"===")}
    rest = (line.strip() for at, line in enumerate(lines) if at not in titles)
    return b"PRIVATE" not in content and all(line[:1] in b"#=" for line in rest)
