# @package _global_
defaults:
  - override /protocol: official
  - override /classifier: sign

dataset:
  name: ogbn_arxiv
  _target_: mfp_exp.datasets.ogb.ogb
  folder: ogbn_arxiv
  archive: arxiv
  split: time
  directed: false
  url: https://snap.stanford.edu/ogb/data/nodeproppred
  bounds: null
