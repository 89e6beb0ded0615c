"""Link prediction: edge splits, pair features, learners, evaluation and suggestions.

Node pairs are 2 x P arrays of node indices, as in PyG's `edge_index`.
"""
