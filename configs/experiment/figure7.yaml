# @package _global_
# The number of steps.
out: outputs/paper
experiment:
  name: figure7
  seeds: 30
  grids:
    - dataset=cora,citeseer,pubmed protocol=holdout method=fp,mfp gamma=2,4,8,16,32,64,128
