"""Models of an unseen application's power across core and memory clocks."""
