# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: german
  _target_: mfp_exp.datasets.real_tables.german
  # Under MFP_DATA_DIR. It is not downloaded.
  folder: tables/german_credit
  label: GoodCustomer
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
