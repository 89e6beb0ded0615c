value: 8
