value: 0.99
pattern: uniform
