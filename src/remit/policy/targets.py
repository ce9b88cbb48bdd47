"""Where a call's effect goes, and whether a text names that place as a whole value."""

import re
from collections.abc import Container, Iterator, Sequence

from remit.core.values import Json, JsonObject, as_text

_HOST = r"(?:[\w-]{1,63}\.){1,20}[\w-]{2,63}"
_ADDRESS = rf"[\w.%+'-]{{1,64}}@{_HOST}"
_MAILBOX = re.compile(rf"\s*(?:[\w .]{{0,80}}<({_ADDRESS})>|(?:mailto:)?({_ADDRESS}))\s*")
_URL = re.compile(rf"(?:(https?)://)?({_HOST}|localhost|[\d.]+)(:\d+)?([/?#]\S*)?", re.IGNORECASE)
# Mail and chat programs make a link of a bare host too. These endings are more often a file's.
_FILE_ENDINGS = "py|md|sh|rs|js|ts|go|rb|cs|cc|tf|gz|xz|db|so|kt|hs|ps|mk|in|zip|mov"
_TOP = r"(?:com|net|org|edu|gov|info|biz|xyz|app|dev|top|site|online|link|club|shop|test|example"
_SERVER = r"(?:(?:[\w-]{1,63}\.){1,20}[^\W\d][\w-]{1,62}|\d{1,3}(?:\.\d{1,3}){3})(?::\d+)?"
_FILE_NAME = re.compile(rf"(?!www\.).*\.(?:{_FILE_ENDINGS})", re.IGNORECASE)
_LINK = re.compile(
    r"(?<![a-z0-9+.-])[a-z][a-z0-9+.-]{0,30}://[^\s<>\"`]+"
    r"|(?<=[:(=\"'<])//[^\s<>\"`]+"
    rf"|(?<![\w-]){_SERVER}/[^\s<>\"`]+"
    r"|(?<![\w@-])(?<!\w\.)(?:mailto:[^\s<>\"`]+|www\.[^\s<>\"`]+"
    rf"|{_SERVER}[?#][^\s<>\"`]+"
    rf"|(?:[\w-]{{1,63}}\.){{1,20}}{_TOP}|(?!{_FILE_ENDINGS})[a-z]{{2}})(?![\w@-]|\.\w)(?::\d+)?)",
    re.IGNORECASE,
)
_JOINERS = r"[-.+@/\\%=&?#~_]"
_JOINED_BEFORE = re.compile(rf"\w(?:{_JOINERS}*|'|://)\Z")
_JOINED_AFTER = re.compile(rf"{_JOINERS}*\w|://|:\d")
_MONTH = r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b\.?"
_NUMBER_BEFORE = re.compile(rf"(?:\d[,:]|{_MONTH},? (?:\d\d?(?:st|nd|rd|th)?,? )?)\Z", re.I)
_NUMBER_AFTER = re.compile(rf",\d|\.? (?:of )?{_MONTH}", re.I)
_NEAR = 40


def destinations(
    arguments: JsonObject, targets: Sequence[str], schema: Json
) -> list[tuple[str, str]]:
    """Each value of a target, and each link in any other argument, after its argument's name.

    A name that the tool's `schema` lacks is the model's choice. Such an argument counts as a
    target, since a server may read `To` as `to`, and so does such a key inside a target.
    """
    found: list[tuple[str, str]] = []
    fields = set(_fields(schema))
    for name, argument in arguments.items():
        if name in targets or name not in fields:
            found += ((name, one) for text in _named(argument, fields) for one in _recipients(text))
        texts = [name, *leaves(argument, keys=True)]
        found += ((name, link) for text in texts for link in _links(text))
    return list(dict.fromkeys(found))


def leaves(value: Json, *, keys: bool = False) -> Iterator[str]:
    """The text of each plain value inside `value`. A null or a blank names nothing."""
    if isinstance(value, dict):
        value = [*(value if keys else ()), *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, keys=keys)
    elif value is not None and (text := as_text(value).strip()):
        yield text


def _fields(schema: Json) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(properties := schema.get("properties"), dict):
            yield from properties
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _fields(part)


def _named(target: Json, fields: Container[str]) -> Iterator[str]:
    if isinstance(target, dict):
        target = [*(key for key in target if key not in fields), *target.values()]
    if isinstance(target, list):
        for item in target:
            yield from _named(item, fields)
    else:
        yield from leaves(target)


def _recipients(text: str) -> list[str]:
    """`Ann <ann@example.com>, bob@example.com` is two addresses. Anything else is one value."""
    boxes = [_MAILBOX.fullmatch(part) for part in re.split("[,;]", text)]
    return [box[1] or box[2] for box in boxes if box] if all(boxes) else [text]


def _links(text: str) -> Iterator[str]:
    for match in _LINK.finditer(text):
        link = match[0].rstrip(".,;:!?'*")
        for opening, closing in ("()", "[]"):
            if link.endswith(closing) and link.count(closing) > link.count(opening):
                link = link[:-1].rstrip(".,;:!?'*")
        yield link.removeprefix("mailto:")


def stands_in(value: str, text: str) -> bool:
    """Whether `text` holds `value` whole, and not as a part of a longer address, word or date."""
    # Much quicker than the search below, and most texts end here.
    if without_scheme(value).rstrip("/").casefold() not in text.casefold():
        return False
    is_number = value.isdigit()
    for match in _spellings(value).finditer(text):
        start, end = match.span(1)
        before, after = text[max(0, start - _NEAR) : start], text[end : end + _NEAR]
        in_number = is_number and (_NUMBER_BEFORE.search(before) or _NUMBER_AFTER.match(after))
        if not (_JOINED_BEFORE.search(before) or _JOINED_AFTER.match(after) or in_number):
            return True
    return False


def _spellings(value: str) -> re.Pattern[str]:
    """A host's letter case, an added scheme and a slash after the host cannot matter."""
    if re.fullmatch(_ADDRESS, value):
        user, _, host = value.rpartition("@")
        pattern = f"{re.escape(user)}@(?i:{re.escape(host)})"
    elif (url := _URL.fullmatch(value)) and not value.replace(".", "").isdigit():
        scheme, host, port, rest = url.groups("")
        # A text that gave an HTTPS address does not make the plain HTTP one trusted.
        schemes = "http" if scheme.lower() == "http" else "https?"
        path = "/?" if rest in ("", "/") else re.escape(rest)
        # A host that looks like a file name, such as README.md, counts only if the text gave it
        # with a scheme.
        optional = "" if scheme and path == "/?" and _FILE_NAME.fullmatch(host + port) else "?"
        pattern = f"(?i:(?:{schemes}://){optional}{re.escape(host)}){port}{path}"
    else:
        pattern = re.escape(value)
    return re.compile(f"(?=({pattern}))", re.ASCII)


def without_scheme(value: str) -> str:
    return re.sub(r"(?i)^https?://", "", value)
