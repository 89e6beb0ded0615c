# @package _global_
defaults:
  - override /method: mfp

task:
  name: exposure
  _target_: mfp_exp.experiments.tasks.exposure.exposure
