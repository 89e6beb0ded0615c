# @package _global_
defaults:
  - override /protocol: published
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: minesweeper
  _target_: mfp_exp.datasets.real_tables.heterophilous
  folder: minesweeper
  url: https://github.com/yandex-research/heterophilous-graphs/raw/a431395/data
  label: mine
  # For a release, as for `dataset=table`.
  bounds: null
  categories: null
  public: null
