# @package _global_
# Accuracy against the fraction of missing values.
out: outputs/paper
experiment:
  name: missing_rate
  seeds: 30
  grids:
    - >-
      dataset=cora protocol=holdout sparsity=0,0.5,0.8,0.9,0.95,0.99
      method=fp,mfp,mfp_plus,placebo,neighbour_mean,pagnn
