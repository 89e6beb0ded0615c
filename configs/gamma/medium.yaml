value: 16
