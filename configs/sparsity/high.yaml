value: 0.9
pattern: uniform
