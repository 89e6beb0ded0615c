"""The graph, its splits and its targets."""
