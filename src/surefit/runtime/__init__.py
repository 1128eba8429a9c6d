"""The guarded call's I/O: the extractor, the agent, and the drivers that perform a call's steps."""
