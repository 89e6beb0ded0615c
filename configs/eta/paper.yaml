value: 10
