# @package _global_
defaults:
  - override /classifier: ensemble

method:
  name: neighbourhoods
  _target_: mfp_exp.methods.neighbourhoods.Neighbourhoods
  # With more columns than this, their principal components are aggregated instead.
  columns: 48
