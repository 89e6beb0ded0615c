value: 1
