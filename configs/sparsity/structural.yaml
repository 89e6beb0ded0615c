# Whole rows are missing.
value: 0.995
pattern: structural
