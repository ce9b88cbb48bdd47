"""WebFetch: one page as readable text."""

import asyncio
import re

from w3lib.encoding import html_to_unicode
from yarl import URL

from remit.core.masks import Masks
from remit.core.messages import ToolSpec
from remit.core.text import encodable, one_line
from remit.core.values import JsonObject, Label
from remit.policy import hosts
from remit.policy.actions import Visit
from remit.policy.builtins import WEB_FETCH
from remit.policy.grant import Grant
from remit.policy.verdicts import Verdict
from remit.tools.tool import Permit, Plan, Result, Site, ToolError
from remit.tools.web import http
from remit.tools.web.urls import host_of, parse_url
from remit.workspace.sandboxes import SandboxError, SandboxTimeout

MOST_REDIRECTS = 10
MOST_CHARACTERS = 40_000
CONVERSION_SECONDS = 15

_FURTHEST = 2 * http.MOST_BYTES
_REDIRECTS = (301, 302, 303, 307, 308)
_ACCEPT = {"Accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}
_HTML = ("text/html", "application/xhtml+xml")
_LOOKS_LIKE_HTML = re.compile(r"\s*<(!doctype html|html|head|body)", re.IGNORECASE)


class WebFetch:
    spec = ToolSpec(
        WEB_FETCH,
        "Fetch a web page and return its text. offset is how many characters to skip.",
        {
            "type": "object",
            "properties": {
                "url": {"type": "string"},
                "offset": {"type": "integer", "minimum": 0, "maximum": _FURTHEST},
            },
            "required": ["url"],
            "additionalProperties": False,
        },
    )

    async def plan(self, arguments: JsonObject, site: Site) -> Plan:
        url, offset = parse_url(arguments["url"]), int(arguments.get("offset", 0))

        async def run(permit: Permit) -> Result:
            labels: dict[str, str] = {}
            try:
                async with http.deadline(host_of(url)):
                    final, response = await _follow(url, site.policy.grant, permit, labels)
                if not response.ok:
                    raise ToolError(f"{final} answered with HTTP status {response.status}")
                text = Masks().hide(await _text(final, response, site, offset + MOST_CHARACTERS))
            except ToolError as error:
                raise ToolError(str(error), labels) from None
            return Result(_shown(final, text, offset, response.cut), labels=labels)

        return Plan([Visit(host_of(url))], run)


async def _follow(
    first: URL, grant: Grant, permit: Permit, labels: dict[str, str]
) -> tuple[URL, http.Response]:
    """Adds `private` to `labels` once any answer, even a redirect, comes from an inner network."""
    url = first
    for _ in range(MOST_REDIRECTS + 1):
        response = await http.get(url, _ACCEPT, public_only=not _names(grant, host_of(url)))
        if response.internal:
            labels[Label.PRIVATE] = f"WebFetch of {host_of(url)}, which is not a public host"
        if response.status not in _REDIRECTS or response.location is None:
            return url, response
        url = _judged(response.location, url, host_of(first), permit)
    raise ToolError(f"{first} redirects more than {MOST_REDIRECTS} times")


def _judged(location: str, source: URL, permitted_host: str, permit: Permit) -> URL:
    try:
        url = parse_url(location, source)
    except ToolError as error:
        raise ToolError(f"{source} redirects: {error}") from None
    decision = permit.judge([Visit(host_of(url))])
    if decision.verdict is Verdict.DENY:
        raise ToolError(f"{source} redirects to {url}, which is denied: {decision.reason}")
    if decision.verdict is Verdict.ASK and host_of(url) != permitted_host:
        raise ToolError(
            f"{source} redirects to {url}, which needs approval; call WebFetch with that URL to ask"
        )
    return url


def _names(grant: Grant, host: str) -> bool:
    """Whether an allow rule spells out `host`, which lifts the address guard. No wildcard does."""
    scopes = (rule.scope for rule in grant.rules_for(WEB_FETCH) if rule.scope)
    return host in map(hosts.pattern_of, scopes)


async def _text(url: URL, response: http.Response, site: Site, wanted: int) -> str:
    """At least the first `wanted` characters."""
    kind = response.media_type
    text = encodable(await asyncio.to_thread(_decoded, response))
    if kind in _HTML or (not kind and _LOOKS_LIKE_HTML.match(text)):
        return await _from_html(url, text, site, wanted)
    if "\0" in text[:4096] or kind == "application/pdf":
        raise ToolError(f"{url} holds {one_line(kind) or 'binary data'}, which is not text")
    return text


def _decoded(response: http.Response) -> str:
    header = response.charset and f"charset={response.charset}"
    return html_to_unicode(header, response.body)[1]


async def _from_html(url: URL, html: str, site: Site, wanted: int) -> str:
    # Keys are masked only afterwards, so this leaves room for one that straddles the real cut.
    page = {"html": html, "url": str(url), "limit": 2 * wanted}
    function = "remit.tools.web.markdown:from_html"
    try:
        return str(await site.sandbox.call_shared(function, page, timeout=CONVERSION_SECONDS))
    except SandboxTimeout:
        limit = f"the limit of {CONVERSION_SECONDS} seconds"
        raise ToolError(f"turning {url} into text did not finish within {limit}") from None
    except SandboxError as error:
        raise ToolError(f"cannot turn {url} into text: {one_line(str(error), 200)}") from None


def _shown(url: URL, text: str, offset: int, cut: bool) -> str:
    if offset and offset >= len(text):
        raise ToolError(f"the text of {url} has only {len(text):,} characters")
    end = offset + MOST_CHARACTERS
    parts = [str(url), text[offset:end].strip() or "[The page has no readable text.]"]
    if len(text) > end:
        parts.append(f"[More follows: fetch it again with offset={end}.]")
    elif cut:
        parts.append(f"[Cut at the limit of {http.MOST_BYTES:,} bytes.]")
    return "\n\n".join(parts)
