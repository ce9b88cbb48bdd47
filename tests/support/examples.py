"""The example fleets, and their Python tools as plain functions."""

from pathlib import Path

from remit.tools.python.importer import import_file

EXAMPLES = Path(__file__).parents[2] / "examples"


def tools_module(file):
    """`file` is relative to examples/."""
    path = EXAMPLES / file
    sources = {each.name: each.read_bytes() for each in path.parent.glob("*.py")}
    return import_file(path.parent, sources, path.name)


def point_triage_desk(fleet, url):
    """Name another server in a copy of triage-desk, as its README says."""
    file = fleet / "agents" / "triager" / "agent.md"
    file.write_text(file.read_text().replace("api.github.com", url.removeprefix("http://")))
    return fleet
