# @package _global_
# Homophily, on raw and on standardised features.
out: outputs/paper
experiment:
  name: figure5
  seeds: 30
  grids:
    - dataset=mixhop protocol=holdout method=fp,mfp homophily=range(0,0.95,0.1) standardise=false,true
