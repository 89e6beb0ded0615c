# @package _global_
defaults:
  - override /classifier: ensemble
  - override /sparsity: none

method:
  name: private_mfp
  _target_: mfp_exp.methods.private_mfp.PrivateMFP
  epsilon: ${epsilon}
  # Each private column's relative weight in epsilon, 1 by default: {age:3,city:0.5}.
  weights: null
  # Report label scores instead of the columns. auto does so unless epsilon suffices for whole rows.
  aim: auto
  # Target the part of the label that the edges do not predict, for a recipient who has the edges.
  beyond_graph: false
  # k-ary, or multibit, LPGNN's mechanism.
  mechanism: k-ary
  # The width, depth and balance of the propagated views.
  width: 256
  depth: 8
  balance: 1
