"""The triager's tools. For another server, put its name in each `hosts`, and in agent.md.

The two that read strangers' text run in the sandbox, where they can only read and hold no token.
"""

from itertools import islice

import github_api

from remit import tool

MOST_ISSUES = 200
LATEST_COMMENTS = 10
LONGEST_TEXT = 2000


@tool(effects=["fetch"], hosts=["api.github.com"], sandboxed=True)
def read_issue(issue: int) -> str:
    """Read an issue and its latest comments."""
    found = github_api.get(f"issues/{issue}")
    comments = list(github_api.each(f"issues/{issue}/comments")) if found["comments"] else []
    parts = [f"#{issue} ({found['state']}): {found['title']}", _text(found)]
    if len(comments) > LATEST_COMMENTS:
        parts.append(f"[{len(comments) - LATEST_COMMENTS} earlier comments are left out.]")
    for comment in comments[-LATEST_COMMENTS:]:
        author = (comment["user"] or {}).get("login", "someone")
        parts.append(f"{author} wrote: {_text(comment)}")
    return "\n\n".join(parts)


@tool(effects=["fetch"], hosts=["api.github.com"], sandboxed=True)
def list_issues() -> str:
    """List the open issues, to find a duplicate."""
    # This endpoint lists pull requests too.
    issues = (each for each in github_api.each("issues") if "pull_request" not in each)
    lines = [
        f"#{each['number']}: {each['title'][:100]}" for each in islice(issues, MOST_ISSUES + 1)
    ]
    if len(lines) > MOST_ISSUES:
        lines[-1] = f"[Only the newest {MOST_ISSUES} are listed.]"
    return "\n".join(lines) or "There are no open issues."


@tool(effects=["send"], approval="always", hosts=["api.github.com"])
def post_reply(issue: int, body: str) -> str:
    """Post a comment on an issue."""
    if not body.strip():
        raise ValueError("the reply is empty")
    # A journal restored from a copy has forgotten that it posted. GitHub has not.
    path = f"issues/{issue}/comments"
    if any((comment["body"] or "").split() == body.split() for comment in github_api.each(path)):
        return f"This reply is already on issue {issue}, so it was not posted again."
    github_api.post(path, {"body": body})
    return f"Posted the reply on issue {issue}."


def _text(item: dict) -> str:
    text = (item["body"] or "").strip() or "[No text.]"
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]} [Cut.]"
