"""The sections on what the models of one target say."""
