# Values of the odd-numbered classes have four times the odds of being missing.
value: 0.99
pattern: by_class
