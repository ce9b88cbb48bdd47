"""The user's own Claude Code, with every tool served through the gate."""
