value: 128
