# @package _global_
defaults:
  - override /classifier: residual_sage

method:
  name: gnnmim
  _target_: mfp_exp.methods.indicators.MissingIndicators
