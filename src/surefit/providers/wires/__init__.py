"""The five wire formats, each a pure codec."""
