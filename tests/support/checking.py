"""Checking and locking fleets in this process."""

from support.files import write_tree
from support.loading import fleet_tree
from support.with_settings import check


def checked(root, config=None, files=None, **agents):
    return check(fleet_tree(root, config, files, **agents))


def project(root, permissions=None, **agents):
    """A Claude Code project. `permissions` is the JSON of that key in its settings."""
    files = {
        f".claude/agents/{name}.md": f"---\nname: {name}\n{_described(keys)}\n---\nDo it.\n"
        for name, keys in agents.items()
    }
    if permissions:
        files[".claude/settings.json"] = f'{{"permissions": {permissions}}}'
    return write_tree(root, files)


def _described(keys):
    return keys if "description:" in keys else f"{keys}\ndescription: Helps."


def codes(report):
    return sorted(finding.code for finding in report.findings)


def only(report, code):
    (finding,) = (finding for finding in report.findings if finding.code == code)
    return finding


def agent_of(report, name):
    return next(agent for agent in report.agents if agent.name == name)
