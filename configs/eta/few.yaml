value: 5
