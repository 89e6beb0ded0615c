# @package _global_
defaults:
  - override /method: mfp

task:
  name: audit
  _target_: mfp_exp.experiments.tasks.audit.audit
  # The nodes are not split, so protocol.largest_component does not apply.
  splits: false
  # One more column to try to infer, beside the private ones.
  sensitive: null
  label_kind: auto
  # Audit a release that has propagated views.
  views: false
  # Audit a release that has random ids.
  random_ids: false
