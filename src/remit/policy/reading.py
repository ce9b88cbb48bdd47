"""What an HTTP request does, as far as its own text shows. `READ` rests on this."""

import json
import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, unquote_to_bytes

from remit.core.values import Json

# So much of a POST's body is looked at. A longer one is never a READ.
LONGEST_BODY = 2**20
# A POST of fields is searched whole. A longer one passes only where any request would.
_LONGEST_FORM = 16 * 2**20
# Rack reads a body of no type as a form.
_FIELDS = re.compile(r"form|multipart|json|^\s*(;|,|$)", re.IGNORECASE)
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


def bytes_to_judge(method: str, headers: Mapping[str, str]) -> int:
    """How much of a request's body must be at hand."""
    return _LONGEST_FORM if _has_fields(method, headers) else LONGEST_BODY


def _has_fields(method: str, headers: Mapping[str, str]) -> bool:
    return method == "POST" and bool(_FIELDS.search(headers.get("content-type", "")))


def _unpacked(request: HttpRequest) -> bytes | None:
    """All of the body as a server reads it, or None if that cannot be told."""
    if not request.whole:
        return None
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding == "identity" or not request.body:
        return request.body
    if encoding in ("gzip", "deflate"):
        with suppress(zlib.error):
            stream = zlib.decompressobj(zlib.MAX_WBITS + 32)  # It takes the header of either.
            body = stream.decompress(request.body, _LONGEST_FORM)
            return body if stream.eof and not stream.unused_data else None
    return None


def disguise(request: HttpRequest) -> str | None:
    """What could make a server treat it as another request than its first line says."""
    for name in request.headers:
        if _OVERRIDING_HEADER.fullmatch(name.replace("_", "-")):
            return f"the header {name}"
    sent = _unpacked(request) if _has_fields(request.method, request.headers) else request.body
    if sent is None:
        return "a body whose size or compression could hide a _method field"
    body = unquote_to_bytes(re.sub(rb"\\u00([0-9a-fA-F]{2})", rb"%\1", sent))
    texts = (unquote(request.query).lower(), body.lower().decode("latin-1"))
    # The pattern is slow on a long upload.
    if any("method" in text and _OVERRIDING_FIELD.search(text) for text in texts):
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
    is_short = request.whole and len(request.body) <= LONGEST_BODY
    if not (plain and is_short and request.media_type == media_type):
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
