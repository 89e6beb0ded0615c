# Values above their column's mean have four times the odds of being missing.
value: 0.99
pattern: by_value
