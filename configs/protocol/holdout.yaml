# The paper's Figures 2 to 7.
name: holdout
largest_component: false
standardise: false
split:
  _target_: mfp_exp.model_selection.splits.random_split
  train: 0.8
  validation: 0
hidden: 16
learning_rate: 0.05
weight_decay: 0
epochs: 100
patience: null
metric: f1
