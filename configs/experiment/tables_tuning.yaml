# @package _global_
# Eight settings for each baseline of `tables`, on the small tables and an unreported seed.
out: outputs/tables_tuning
task:
  scores_only: true
experiment:
  name: tables_tuning
  seeds: 1
  common: dataset=county,london,twitch,german sparsity=0,0.7 seed=100
  grids:
    - method=nfa,nfa_labels method.leaves=7,31 method.column_share=0.3,0.7 method.extra_trees=false,true
    - method=gnnmim classifier.learning_rate=0.01,0.03 classifier.dropout=0.1,0.4 classifier.weight_decay=0,0.001
    - >-
      method=fp,mfp protocol.patience=30
      protocol.learning_rate=0.01,0.03 classifier.dropout=0.1,0.4 protocol.weight_decay=0,0.001
  by_dataset:
    twitch: task.metric=auc
    german: task.metric=auc
  if_present: [german]
