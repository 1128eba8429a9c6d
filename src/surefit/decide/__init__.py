"""Every decision of a call, with no I/O and no clock."""
