# @package _global_
defaults:
  - override /method: private_mfp
  - override /sparsity: none

task:
  name: forecast
  _target_: mfp_exp.experiments.tasks.forecast.forecast
  label_kind: auto
  epsilons: [1, 2, 4, 8]
  # The number of splits, each with independent noise.
  repeats: 5
  # null means auc for two classes, accuracy for more, and r2 for numbers.
  metric: null
  # Whether the recipient will get the edges.
  use_graph: true
