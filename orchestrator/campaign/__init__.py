"""Campaign files: their schema, reading them, and what they resolve to."""
