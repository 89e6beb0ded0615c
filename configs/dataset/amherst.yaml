# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: amherst
  _target_: mfp_exp.datasets.real_tables.amherst
  # Under MFP_DATA_DIR. It is not downloaded.
  folder: tables/facebook100_amherst
  # year or gender.
  label: year
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
