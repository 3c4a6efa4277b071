"""Regressors from encoded inputs to a standardised target."""
