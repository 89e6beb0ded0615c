# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: county
  _target_: mfp_exp.datasets.real_tables.county
  url: https://github.com/000Justin000/gnn-residual-correlation/raw/03608b3/datasets/election
  # income, education, unemployment or election. The other columns are the features.
  label: income
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
