"""What a confined process can see, derived from its grant."""
