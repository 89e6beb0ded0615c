# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: release
  _target_: mfp_exp.io.release.load_release
  path: ???
  # The owner's graph.npz or labels.npz. By default, those in unprotected/ beside the release.
  graph: null
  # false ignores the edges, even if they are present.
  use_graph: true
  # In place of the owner's labels: a public column, or one of your own table, which has the ids.
  label: null
  nodes: null
  # classes or numbers, for that column. null lets the task decide.
  label_kind: null
  # Read views.npy in place of the reports. null does so if it is present and the edges are not.
  views: null
