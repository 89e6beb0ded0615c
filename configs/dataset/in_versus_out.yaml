# @package _global_
# A generated graph whose label can be predicted only with `directed: true`.
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: in_versus_out
  _target_: mfp_exp.datasets.synthetic.in_versus_out
  num_nodes: 4000
  num_features: 4
  degree: 10
  seed: 0
  directed: false
  bounds: [-2, 2]
