# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: london
  _target_: mfp_exp.datasets.real_tables.london
  url: https://github.com/000Justin000/GaussianMRF/raw/cf60223/datasets/london
  label: vote
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
