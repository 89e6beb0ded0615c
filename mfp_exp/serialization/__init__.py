"""Saved models as data: JSON and plain arrays, with stable type ids and no pickle."""
