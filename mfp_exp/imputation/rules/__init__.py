"""Sums, one-hot groups and orders that all complete rows obey: their discovery and enforcement."""
