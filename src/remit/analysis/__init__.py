"""What each agent can cause, whether Remit or Claude Code runs it. Nothing here is enforced."""
