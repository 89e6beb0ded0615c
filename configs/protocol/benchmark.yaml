# The paper's Table 2, after Rossi et al.
name: benchmark
largest_component: true
standardise: false
split:
  _target_: mfp_exp.model_selection.splits.development_split
  development: 1500
  per_class: 20
hidden: 64
learning_rate: 0.005
weight_decay: 0
epochs: 10000
patience: 200
metric: accuracy
