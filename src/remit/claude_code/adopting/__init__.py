"""`remit adopt`: proposing a remit.toml for a Claude Code project. Nothing here is enforced."""
