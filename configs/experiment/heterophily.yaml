# @package _global_
# MFP+ on MixHop.
out: outputs/leaderboard
experiment:
  name: heterophily
  seeds: 10
  grids:
    - dataset=mixhop protocol=holdout method=fp,mfp,mfp_plus homophily=range(0,0.95,0.1)
