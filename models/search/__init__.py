"""Choosing runs, knowing when to stop, and searching a space for the best designs."""
