# @package _global_
# The number of views.
out: outputs/paper
experiment:
  name: figure6
  seeds: 30
  grids:
    - dataset=cora,citeseer,pubmed protocol=holdout method=mfp eta=1,2,5,10,15,20
