value: 0
pattern: uniform
