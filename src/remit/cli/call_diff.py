"""What one call changed, as a short diff in colour, for Claude Code to show."""

from rich.style import Style

from remit.audit.changes import call_patch
from remit.cli.quoting import patch_lines
from remit.core.text import counted, one_line
from remit.journal.journal import Journal
from remit.journal.record import CallRecord
from remit.journal.review import edit_patch

_MOST_LINES = 30
_MOST_FILES = 20
_WIDTH = 200


def diff_lines(journal: Journal, call: CallRecord) -> list[str]:
    """Blocks."""
    assert call.ended
    run, workspace = call.delegation.run.id, call.delegation.began.workspace
    changed, patch = call.ended.changed, ""
    if len(changed) <= _MOST_FILES:
        patch = call_patch(journal, run, call.id, workspace, is_brief=True)
    # A change to a private copy is not stored by call.
    if not patch and call.call.tool == "Edit":
        patch = edit_patch({**call.call.arguments, "file_path": changed[0]}, workspace)
    lines = list(patch_lines(patch, _WIDTH))
    shown = [f"{one_line(call.delegation.agent)} changed {counted(len(changed), 'file')}"]
    for line in lines[:_MOST_LINES]:
        # The last span is the line's own text, after the gutter.
        shown.append(
            Style.parse(str(line.spans[-1].style) if line.spans else "none").render(line.plain)
        )
    return shown + [f"  … to see all of it: remit diff {run}"] * (not 0 < len(lines) <= _MOST_LINES)
