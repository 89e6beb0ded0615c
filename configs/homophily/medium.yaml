value: 0.5
