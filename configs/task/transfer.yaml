# @package _global_
defaults:
  - override /method: mfp

task:
  name: transfer
  _target_: mfp_exp.experiments.tasks.transfer.transfer
