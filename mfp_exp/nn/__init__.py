"""Neural networks as plain `nn.Module`s that compute only the rows that a loss depends on."""
