# Sajadmanesh and Gatica-Perez's split, for local differential privacy.
name: lpgnn
largest_component: false
standardise: false
split:
  _target_: mfp_exp.model_selection.splits.random_split
  train: 0.5
  validation: 0.25
hidden: 64
learning_rate: 0.01
weight_decay: 0
epochs: 500
patience: 50
metric: accuracy
