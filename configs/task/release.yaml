# @package _global_
defaults:
  - override /method: private_mfp
  - override /sparsity: none

task:
  name: release
  _target_: mfp_exp.experiments.tasks.release.release
  # The nodes are not split, so protocol.largest_component does not apply.
  splits: false
  label_kind: auto
  # Also write propagated views. They show the graph.
  views: false
  # Replace the ids by random ones. Row numbers are always replaced.
  random_ids: false
