"""Hosted providers, through the adapters that Pydantic AI keeps. The loop and gate stay Remit's."""
