value: 40
