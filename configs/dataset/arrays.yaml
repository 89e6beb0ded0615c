# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: arrays
  _target_: mfp_exp.io.arrays.read_arrays
  x: ???
  edges: ???
  y: null
  # classes or numbers. null lets the task decide.
  label_kind: null
  # Keep edge directions, from the first node to the second.
  directed: false
  # For a release: [0,1] for every column or {3:[0,1]} for some, and [0,2].
  bounds: null
  public: null
