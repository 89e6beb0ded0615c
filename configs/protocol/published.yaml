# As `stratified`, on the dataset's published splits: the seed, modulo their count, selects one.
name: published
largest_component: false
standardise: true
split:
  _target_: mfp_exp.datasets.real_tables.published_split
hidden: 64
learning_rate: 0.01
weight_decay: 0
epochs: 1000
patience: 100
metric: accuracy
