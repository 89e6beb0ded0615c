# @package _global_
defaults:
  - override /protocol: published
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: chameleon
  _target_: mfp_exp.datasets.real_tables.heterophilous
  folder: chameleon
  url: https://github.com/yandex-research/heterophilous-graphs/raw/a431395/data
  label: traffic
  directed: false
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
