value: 0.5
pattern: uniform
