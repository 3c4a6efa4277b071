"""Owning a simulator's processes from start to end."""
