"""Deny and ask rules, read as their authors meant them.

People write scopes in the syntax of a shell, a regular expression or another product. In a grant,
such a scope matches too little, which is safe. In a ban it would leave open what was meant to be
shut. So a ban binds as it is written and in each plain reading of it, or else is an error.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from remit.core.errors import Position
from remit.policy import hosts, patterns
from remit.policy.builtins import AGENT, BASH, BUILTINS, FILE_TOOLS, READ, WEB_FETCH, WRITE
from remit.policy.rules import Rule, RuleError, parse_rules, split_rule

MOST_READINGS = 64
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_DASH = re.compile(r"(?<!\S)[\u2013\u2014]")
_ARGUMENT = re.compile(
    r"(?:command|file_path|notebook_path|path|pattern|glob|url)\s*[:=]\s*(?!\*$)(?=.)"
)
_CHOICE = re.compile(r"(?<!\$)\{([^{}]*,[^{}]*)\}|@?\(([^()]*\|[^()]*)\)")
_REGEX = re.compile(r"^\^|\\[sbdw][+*]|\.\+|\.\*\\\.|\\\.\w+\$$")

_QUOTED = re.compile(r"""(?<![\w*])(["'`])(.+?)\1(?!\w)""")
_ALL_QUOTED = re.compile(r"""\[?\s*(?:(["'`])(?:(?!\1).)+\1[\s,|;]*)+\]?""")

# A space separates two paths only after `*` or `/`, so `HR files/**` stays one path.
_PATH_LIST = re.compile(r"\s*(?:[|,;]+|&&)\s*|(?<=[*/])\s+(?:(?:or|and)\s+)?", re.IGNORECASE)
_NAMES_IN_A_ROW = re.compile(r"(?:\S*\.[A-Za-z]\w*\s+)+\S*[*./]\S*")
_BRACKETED = re.compile(r"\[([^\[\]]*,[^\[\]]*)\]")
_VARIABLE = re.compile(r"\$[{(]?([A-Z_]{2,}|pwd)[)}]?|%([A-Z_]{2,})%")
_PLACES = {"HOME": "~", "USERPROFILE": "~", "PWD": ".", "CLAUDE_PROJECT_DIR": "."}
_UPWARDS = re.compile(r"^(?:\./)?(?:\.\.(?:/|$))+")
_ROUTE = re.compile(r"(?:^|(?<=/))\[+(?:\.\.\.)?[A-Za-z_]{2,}\]+(?=[/.]|$)")

_REDIRECT = re.compile(r"(>>?|<)\s*([^\s<>&|;'\"]+)$")
_COMMAND_LIST = re.compile(
    r"\s*\|(?![|&])|,\s*(?=[\w.])|(?<=\*)\s*(?:;|\|\|)|(?<=:\*)\s+(?=\w[^:]*:\*)"
)
# `|` is read as a pipe only where fetched or printed text is then run or sent. Anywhere else it is
# read as "or".
_RUNS = r"(?:\S*/)?(?:(?:ba|da|[kz])?sh|python[\d.]*|node|perl|ruby|sudo|xargs|tee)\b"
_PIPELINE = re.compile(
    rf"(?:curl|wget)\b[^|]*\|\s*{_RUNS}[^|]*"
    rf"|(?:cat|echo|printf|base64|find|ls|yes)\b[^|]*\|\s*(?:{_RUNS}|nc\b)[^|]*"
)
_PLACEHOLDER = re.compile(r"(?<!\S)(?:<[\w-]+>|\.\.\.)(?!\S)")


def parse_ban(text: str, at: Position | None = None) -> tuple[Rule, ...]:
    """Like `parse_rules`. The readings that it adds to a valid rule are `implied`."""
    tool, scope = split_rule(text)
    kind = BUILTINS[tool].scope if tool in BUILTINS else None
    if not scope or tool == AGENT or kind == "skill" or scope == "*":
        return parse_rules(text, at)
    if kind is None:
        # Remit does not look at this tool's arguments, so a ban on some of its calls bans them all.
        on_arguments = re.fullmatch(r"\w+\s*:.+", scope)
        return (Rule(tool, None, at),) if on_arguments else parse_rules(text, at)
    if _REGEX.search(scope):
        raise RuleError(f"'{text}' looks like a regular expression; write * for any text")
    choices = (choice for item in _items(_plain(scope)) for choice in _choices(item))
    readings = (rule for choice in choices for rule in _READERS[kind](tool, choice))
    meant = [replace(rule, at=at) for rule in dict.fromkeys(readings)]
    if len(meant) > MOST_READINGS:
        raise RuleError(f"'{text}' stands for more than {MOST_READINGS} rules; split it up")
    try:
        written = parse_rules(text, at)
    except RuleError:
        if not meant or not all(map(_is_valid, meant)):
            raise
        return tuple(meant)
    more = (replace(rule, implied=True) for rule in meant if _is_valid(rule))
    return tuple(dict.fromkeys([*written, *more]))


def _is_valid(rule: Rule) -> bool:
    if rule.names_hosts:
        # A ban may have `*` anywhere in a host. A grant may not, since that could match someone
        # else's domain.
        return hosts.problem(str(rule.scope).replace("*", "x")) is None
    if rule.tool in FILE_TOOLS and rule.scope:
        # A leading `..` is valid here: a run resolves it from its workspace, as it resolves links.
        rule = replace(rule, scope=_UPWARDS.sub("./", rule.scope))
    with suppress(RuleError):
        return bool(parse_rules(str(rule)))
    return False


def _plain(scope: str) -> str:
    """`scope` without what a word processor adds, or the name of the tool's argument."""
    shown = "".join(c for c in scope if unicodedata.category(c) != "Cf")
    plain = _DASH.sub("--", unicodedata.normalize("NFKC", shown).translate(_TYPOGRAPHY)).strip()
    named = _ARGUMENT.match(plain)
    return plain[named.end() :] if named else plain


def _unquoted(text: str) -> str:
    """`"a b"/**` is `a b/**`."""
    return _QUOTED.sub(r"\2", text.strip())


def _items(scope: str) -> list[str]:
    """Each text of `"a" "b"` or `["a", "b"]`, and what one pair of quotes or brackets holds."""
    if _ALL_QUOTED.fullmatch(scope):
        return [text for _, text in _QUOTED.findall(scope)]
    return [match[1] if (match := _BRACKETED.fullmatch(scope)) else scope]


def _choices(scope: str) -> list[str]:
    """`scope` for each choice in `{a,b}` and `(a|b)`."""
    done, waiting = list[str](), [scope]
    while waiting and len(done) + len(waiting) <= MOST_READINGS:
        text = waiting.pop(0)
        if match := _CHOICE.search(text):
            words = match[1].split(",") if match[1] else match[2].split("|")
            waiting += (
                text[: match.start()] + word.strip() + text[match.end() :] for word in words
            )
        else:
            done.append(text)
    return done + waiting


def _paths(tool: str, scope: str) -> Iterator[Rule]:
    for part in filter(None, _PATH_LIST.split(scope)):
        in_a_row = len(part) < 1000 and _NAMES_IN_A_ROW.fullmatch(part)
        for path in [part, *part.split()] if in_a_row else [part]:
            yield from (Rule(tool, each) for each in _path_readings(path) if each)


def _path_readings(written: str) -> Iterator[str]:
    path = _unquoted(written)
    if variable := _VARIABLE.match(path):
        name = (variable[1] or variable[2]).upper()
        if name not in _PLACES:
            raise RuleError(
                f"'{written}' holds a variable, which rules do not expand; write the path"
            )
        path = _PLACES[name] + path[variable.end() :]
    if re.match(r"https?://", path, re.IGNORECASE):
        raise RuleError(f"'{written}' is not a path; for a host, write {WEB_FETCH}(domain:HOST)")
    if re.match(r"~\w+/", path):
        raise RuleError(f"'{written}' names a user's home; write ~/ or //absolute")
    path = re.sub(r"^file:/+", "//", path)
    path = re.sub(r"\\+(?=[\w.*/]|$)", "/", path).replace("\\ ", " ")
    path = re.sub(r":\*$|(?<=/)\.\.\.$", "*", path)
    path = re.sub(r"(?<=/)\*\*(?=[^/*])", "**/*", path)
    path = re.sub(r"^\.\*(\w+)\.\*$", r"*\1*", path)
    yield from (path, unquote(path))
    # `app/[id]/**` is a folder of that name far more often than a class of two letters.
    yield _ROUTE.sub(lambda match: patterns.escaped(match[0]), path)


def _commands(tool: str, scope: str) -> Iterator[Rule]:
    for command in _alternatives(scope):
        yield from _command_readings(command)


def _alternatives(scope: str) -> list[str]:
    parts = [part.strip() for part in _COMMAND_LIST.split(scope)]
    programs = all(re.match(r"""[\w./"']""", part) for part in parts)
    cuts_quotes = any(part.count("'") % 2 or part.count('"') % 2 for part in parts)
    if not programs or cuts_quotes or _PIPELINE.fullmatch(scope):
        return [scope]
    # `git push|reset` may mean `git push` or `git reset`, so ban that reading too.
    start, _, last = parts[0].rstrip(":* ").rpartition(" ")
    words = [part for part in parts[1:] if " " not in part.rstrip(":* ")]
    return [*parts, *(f"{start} {word}" for word in words if start and last[:1].isalpha())]


def _command_readings(written: str) -> Iterator[Rule]:
    command = _PLACEHOLDER.sub("*", written.strip().removeprefix("$ "))
    if re.match(r"""["'`](?!\S*/)""", command):
        command = _QUOTED.sub(r"\2", command, count=1)
    if redirect := _REDIRECT.search(command.removesuffix(":*").rstrip()):
        # A redirect is no part of a command. It is judged as a use of its file.
        target = redirect[2]
        if target.strip("*") and target != "/dev/null":
            path = "/" + target if target.startswith("/") else target
            yield from _paths(READ if redirect[1] == "<" else WRITE, path)
        return
    command = re.sub(r":\*(?=\s)|:\s+\*$|:\*\*$|(?<=\w):$", " *", command)
    command = re.sub(r"^(?:\.\*)|(?<=\w)\.\*", "*", command)
    command = re.sub(r"^([\w-]+):(?=[\w-])|:(?=--?\w)", lambda m: f"{m[1] or ''} ", command)
    # `Bash(git push)` is meant to stop `git push origin main`.
    yield Rule(BASH, command if command.endswith("*") else f"{command} *")


def _hosts(tool: str, scope: str) -> Iterator[Rule]:
    named = re.sub(r"(?i)\b(?:domains?|host(?:name)?|site)\s*[:=]\s*", "", scope)
    for part in filter(None, re.split(r"[\s,|;]+", _unquoted(named))):
        if re.fullmatch(r"[\d.]+/\d+|[\da-fA-F:]*::/\d+", part):
            raise RuleError(f"'{part}' is a range, which rules do not take; use *, as in 10.1.*")
        host = _host_in(part)
        if host.startswith("."):
            yield from (Rule(tool, f"domain:{name}") for name in (host[1:], f"*{host}"))
        else:
            yield Rule(tool, f"domain:{host}")


def _host_in(address: str) -> str:
    """A ban cannot tell paths or ports apart, so it binds the whole host."""
    if hosts.problem(f"domain:{address}") is None:
        return address
    try:
        return urlsplit("//" + address.rpartition("://")[2]).hostname or ""
    except ValueError:
        return ""


_READERS: dict[str, Callable[[str, str], Iterable[Rule]]] = {
    "path": _paths,
    "command": _commands,
    "host": _hosts,
}
