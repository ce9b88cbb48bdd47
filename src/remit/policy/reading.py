"""What an HTTP request does, as far as its own text shows. `READ` rests on this."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from remit.core.values import Json

# So much of a POST's body is looked at. A longer one is never a READ.
LONGEST_BODY = 2**20
_MOST_TOKENS = 20_000
_GRAPHQL = re.compile(r".*/(graphql|gql)(\.json)?/?", re.IGNORECASE)
# Servers and their front ends take these in place of the method, the path or the host.
_OVERRIDING_HEADER = re.compile(
    r"x-(http-method.*|method-override|(original|rewrite|override|forwarded)-(ur[il]|host|method))"
    r"|x-host|x-forwarded-(path|prefix|server)|forwarded"
)
# The field `_method` in a query, a form or JSON. PHP reads a dot or a space as the underscore.
_OVERRIDING_FIELD = re.compile(
    r"""(?:^|[&;]|name=["']?|[{,]\s*")[ +]*[._]method(?:[=\[\0]|["']?\s*[:;\r\n])"""
    r"|(?:^|&)\$?(?:httpMethod|x-http-method-override)=",
    re.IGNORECASE,
)


class HttpRequest(NamedTuple):
    """A request as it is sent on. The names of `headers` are in lower case.

    `body` is the start of the body, and `whole` says that there is no more.
    """

    method: str
    host: str
    port: int
    path: str
    query: str = ""
    headers: Mapping[str, str] = {}
    body: bytes = b""
    whole: bool = True

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


def disguise(request: HttpRequest) -> str | None:
    """What could make a server treat it as another request than its first line says."""
    for name in request.headers:
        if _OVERRIDING_HEADER.fullmatch(name.replace("_", "-")):
            return f"the header {name}"
    body = request.body.decode("latin-1")
    body = re.sub(r"\\u00([0-9a-fA-F]{2})", r"%\1", body)
    if any(_OVERRIDING_FIELD.search(unquote(text)) for text in (request.query, body)):
        return "a field that overrides its method"
    if request.method in ("GET", "HEAD") and (request.body or not request.whole):
        return f"a body on a {request.method}"
    return None


def only_reads(request: HttpRequest) -> bool:
    """Whether it is a GET, a HEAD, a GraphQL query or a part of git's fetch."""
    if request.method in ("GET", "HEAD"):
        fields = parse_qsl(request.query.replace(";", "&"))
        queries = [value for name, value in fields if name == "query"]
        return not _GRAPHQL.fullmatch(unquote(request.path)) or all(map(_is_query, queries))
    if request.method != "POST" or request.query:
        return False
    if request.path.endswith("/git-upload-pack"):
        return request.media_type == "application/x-git-upload-pack-request"
    if request.path.endswith("/info/lfs/objects/batch"):
        batch = _json(request, "application/vnd.git-lfs+json")
        return isinstance(batch, dict) and batch.get("operation") == "download"
    if _GRAPHQL.fullmatch(request.path):
        body = _json(request, "application/json")
        return bool(body) and all(map(_is_query_object, body if isinstance(body, list) else [body]))
    return False


def _json(request: HttpRequest, media_type: str) -> Json:
    """The body, or None unless every server would read it alike."""

    def unambiguous(pairs: list[tuple[str, Json]]) -> Json:
        # Parsers differ on which of two keys counts, and Go's ignores their case.
        if len({key.casefold() for key, _ in pairs}) < len(pairs):
            raise ValueError
        return dict(pairs)

    charset = request.headers.get("content-type", "").lower().partition("charset=")[2]
    plain = charset in ("", "utf-8") and "content-encoding" not in request.headers
    if not (plain and request.whole and request.media_type == media_type):
        return None
    try:
        return json.loads(request.body.decode(), object_pairs_hook=unambiguous)
    except (ValueError, RecursionError):
        return None


def _is_query_object(body: Json) -> bool:
    # Any other key could name a stored operation, which the server would run instead.
    known = isinstance(body, dict) and body.keys() <= {"query", "variables", "operationName"}
    return known and _is_query(body.get("query"))


def _is_query(text: Json) -> bool:
    import graphql

    try:
        document = graphql.parse(str(text), no_location=True, max_tokens=_MOST_TOKENS)
    except (graphql.GraphQLError, RecursionError):
        return False
    return all(
        isinstance(part, graphql.FragmentDefinitionNode)
        or getattr(part, "operation", None) is graphql.OperationType.QUERY
        for part in document.definitions
    )
