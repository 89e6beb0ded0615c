# @package _global_
# Each graph as undirected and as directed.
out: outputs/direction
task:
  scores_only: true
experiment:
  name: direction
  seeds: 10
  common: dataset=in_versus_out,chameleon,squirrel,openflights dataset.directed=false,true
  grids:
    - method=neighbourhoods sparsity=0
    # With no missing values, FP would have nothing to propagate.
    - method=fp sparsity=0.9 classifier.dropout=0.1 protocol.patience=30 protocol.learning_rate=0.03
  by_dataset:
    # The region whose daylight-saving rule an airport follows.
    openflights: dataset.label=dst
  if_present: [openflights]
