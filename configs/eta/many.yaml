value: 20
