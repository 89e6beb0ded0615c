"""Tabular learners, which predict from each row independently: an array in, an array out."""
