value: 0.8
