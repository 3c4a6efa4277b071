"""Dask clusters: starting them, keeping them up, and the driver's link to them."""
