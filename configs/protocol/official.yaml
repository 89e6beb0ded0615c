# The split that comes with the dataset.
name: official
largest_component: false
standardise: false
split:
  _target_: mfp_exp.model_selection.splits.official_split
hidden: 256
learning_rate: 0.01
weight_decay: 0
epochs: 500
patience: 20
metric: accuracy
