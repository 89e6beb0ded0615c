# @package _global_
# A GCN trained on X or on FP's output, and tested on each.
out: outputs/paper
experiment:
  name: figure4
  seeds: 30
  grids:
    - dataset=cora,citeseer,pubmed protocol=holdout task=transfer method=fp
