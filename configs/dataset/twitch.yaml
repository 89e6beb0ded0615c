# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: twitch
  _target_: mfp_exp.datasets.real_tables.twitch
  url: https://github.com/000Justin000/gnn-residual-correlation/raw/03608b3/datasets/twitch/PTBR
  # mature, days or views. The other columns are the features.
  label: mature
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
