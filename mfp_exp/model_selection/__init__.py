"""Splits, folds and significance tests."""
