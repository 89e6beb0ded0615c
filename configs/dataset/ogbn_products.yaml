# @package _global_
defaults:
  - override /protocol: official
  - override /classifier: sign

dataset:
  name: ogbn_products
  _target_: mfp_exp.datasets.ogb.ogb
  folder: ogbn_products
  archive: products
  split: sales_ranking
  url: https://snap.stanford.edu/ogb/data/nodeproppred
  bounds: null
