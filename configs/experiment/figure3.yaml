# @package _global_
# Each column's correlation with the output. With no value retained, method=random is pure noise.
out: outputs/paper
experiment:
  name: figure3
  seeds: 30
  grids:
    - dataset=cora,citeseer,pubmed protocol=holdout task=exposure method=fp,mfp
    - dataset=cora,citeseer,pubmed protocol=holdout task=exposure method=random sparsity=1
