# For your own graph: every node is kept, and every class has training nodes.
name: stratified
largest_component: false
standardise: true
split:
  _target_: mfp_exp.model_selection.splits.stratified_split
  train: 0.6
  validation: 0.2
hidden: 64
learning_rate: 0.01
weight_decay: 0
epochs: 1000
patience: 100
metric: accuracy
