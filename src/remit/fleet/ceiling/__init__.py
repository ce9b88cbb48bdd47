"""An organisation's ceiling: limits on every fleet of a machine, which can only subtract."""
