"""Analyses that are worked out when asked for, and not stored: QIG's, above all."""
