# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: openflights
  _target_: mfp_exp.datasets.real_tables.openflights
  # Under MFP_DATA_DIR. It is not downloaded.
  folder: tables/openflights
  # lat, lon, altitude, utc or dst.
  label: null
  directed: false
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
