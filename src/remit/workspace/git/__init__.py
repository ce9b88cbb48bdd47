"""What sandboxed processes get in place of a real `.git`."""
