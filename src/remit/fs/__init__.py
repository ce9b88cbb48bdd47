"""File primitives, each written once."""
