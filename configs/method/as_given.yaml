# @package _global_
# For features that are propagated already, as a release's are.
defaults:
  - override /classifier: plus

method:
  name: as_given
  _target_: mfp_exp.methods.simple_imputation.ZeroFill
