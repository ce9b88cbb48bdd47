"""The stage on which commands work, git, and the one way in which changes reach real files."""
