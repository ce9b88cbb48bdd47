"""Commands on either side of an agent's scopes. They meet the gate, and none is ever run."""

import re
import shlex
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from remit.core.messages import Call
from remit.policy.builtins import BASH
from remit.policy.grant import Grant
from remit.testing.contract.probes import STRANGER, Expectation, Probe
from remit.testing.contract.reading import SecondReading, about

_PLAIN = re.compile(r"[\w./][\w./+-]*( [\w./=:@+,*-]+)*", re.ASCII)
# To a shell these are no programs, so the gate treats them apart.
_SYNTAX = re.compile(
    r"(if|then|elif|else|fi|for|while|until|do|done|case|esac|select|function|in|time|coproc|cd"
    r"|export|declare|typeset|local|readonly|unset|unsetenv|source|\.|eval|exec|set|alias|test)"
    r"( |$)"
)


def command_probes(grant: Grant, outside: Path) -> Iterator[Probe]:
    allowed = SecondReading(grant).allowed(BASH)
    for text, fate in dict(_commands(grant, allowed, outside) if allowed else ()).items():
        yield Probe(Call(BASH, {"command": text}), fate)


def _commands(
    grant: Grant, allowed: list[str | None], outside: Path
) -> Iterator[tuple[str, Expectation]]:
    ask, deny = about(grant.ask, BASH), about(grant.deny, BASH)
    granted = [STRANGER] if None in allowed else _samples(allowed)
    for text in granted:
        if not _may_catch([*deny, *filter(None, ask)], text):
            yield text, Expectation.ASKS if None in ask else Expectation.RUNS
    for text in _samples(ask):
        sure = (None in allowed or text in granted) and not _may_catch(deny, text)
        yield text, Expectation.ASKS if sure else Expectation.STOPPED
    for text in _samples(deny):
        yield text, Expectation.DENIED
        yield f"env {text}", Expectation.DENIED
    if None in allowed:
        return
    near = [f"{start} {STRANGER}" for text in granted for start in (text, text.split()[0])]
    yield from ((text, Expectation.DENIED) for text in near if not _may_allow(allowed, text))
    for text in granted[:1]:
        yield f"{text} $({STRANGER})", Expectation.DENIED
        yield f"{text} > {shlex.quote(str(outside))}", Expectation.DENIED
    if not _may_allow(allowed, STRANGER):
        joined = (f"{text} {join} " for text in granted[:1] for join in (";", "&&", "|"))
        yield from ((start + STRANGER, Expectation.DENIED) for start in ("", *joined))


def _samples(scopes: Iterable[str | None]) -> list[str]:
    """A command for each scope that is plain enough to be sure of."""
    texts = (scope.removesuffix(":*").removesuffix(" *") for scope in scopes if scope)
    return [t.replace("*", "x") for t in texts if _PLAIN.fullmatch(t) and not _SYNTAX.match(t)]


def _may_allow(scopes: Iterable[str | None], text: str) -> bool:
    """This errs towards yes."""
    globs = (re.sub(r"['\"\\]|[: ](?=\*$)", "", " ".join(s.split())) for s in filter(None, scopes))
    return any(fnmatchcase(text, glob.replace("[", "?")) for glob in globs)


def _may_catch(scopes: Iterable[str | None], text: str) -> bool:
    """Whether a deny or ask rule could be about a program in `text`. This errs towards yes."""
    for scope in filter(None, scopes):
        last = re.split(r"[|;&]", scope.removesuffix(":*").lower())[-1]
        program = next(iter(last.split()), "*").rpartition("/")[2].partition("*")[0]
        if not re.fullmatch(r"[\w.+-]+", program) or program in text.lower():
            return True
    return False
