# @package _global_
# The default pipeline and its baselines on real tables, with the settings from `tables_tuning`.
out: outputs/tables
task:
  scores_only: true
experiment:
  name: tables
  seeds: 10
  # Part of every grid.
  common: dataset=tolokers,minesweeper,county,london,twitch,german,amherst sparsity=0,0.5,0.9
  grids:
    - method=neighbourhoods,nfa,nfa_labels,gnnmim
    - method=fp classifier.dropout=0.1 protocol.patience=30 protocol.learning_rate=0.03
    - method=mfp classifier.dropout=0.1 protocol.patience=30
  # Added to a grid for that dataset alone.
  by_dataset:
    tolokers: task.metric=auc
    minesweeper: task.metric=auc
    county: dataset.label=income,education,unemployment,election
    twitch: task.metric=auc
    german: task.metric=auc
  # Skipped if MFP_DATA_DIR lacks them, as they are not downloaded.
  if_present: [german, amherst]
