# @package _global_
defaults:
  - override /classifier: plus

method:
  name: mfp_plus
  _target_: mfp_exp.methods.mfp_plus.MFPPlus
  width: 256
  depth: 8
  balance: 1
