# @package _global_
defaults:
  - override /classifier: pagnn

method:
  name: pagnn
  _target_: mfp_exp.methods.unfilled.Unfilled
