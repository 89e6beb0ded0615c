"""Read files, DataFrames and arrays, and write tables."""
