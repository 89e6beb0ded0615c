"""The result record and its store. Nothing here needs torch."""
