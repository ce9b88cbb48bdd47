"""Hints and advice about the sandbox. Nothing here enforces."""
