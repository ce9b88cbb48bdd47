"""A model of what Claude Code does with agent files. In doubt, it takes the wider reading."""
