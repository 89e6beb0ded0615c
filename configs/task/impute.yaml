# @package _global_
defaults:
  - override /sparsity: none

task:
  name: impute
  _target_: mfp_exp.experiments.tasks.impute.impute
  # The nodes are not split, so protocol.largest_component does not apply.
  splits: false
  # The fraction of observed values held out for testing, and of the rest for model selection.
  held_out: 0.2
  # The number of multiple imputations to write beside the imputed table.
  draws: 0
  # Or a baseline: mean, neighbours, fp, pcfi, iterative, forest or miceforest.
  imputer: default
