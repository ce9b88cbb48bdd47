"""All that knows Claude Code: how it reads agent files, adopting a project, and launching it."""
