# @package _global_
defaults:
  - override /classifier: gcnmf

method:
  name: gcnmf
  _target_: mfp_exp.methods.unfilled.Unfilled
