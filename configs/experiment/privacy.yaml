# @package _global_
# A recipient's score against the privacy budget.
out: outputs/privacy
task:
  scores_only: true
experiment:
  name: privacy
  seeds: 10
  common: homophily=0.5
  grids:
    - dataset=county,tolokers,minesweeper,mixhop method=private_mfp epsilon=0,1,4,8
    - dataset=cora,pubmed method=private_mfp epsilon=0,0.01,0.1,1,2,4,8
    # The baseline mechanism, and the true features.
    - >-
      dataset=county,tolokers,minesweeper method=private_mfp method.mechanism=multibit
      method.name=multibit epsilon=1,4,8
    - dataset=county,tolokers,minesweeper method=neighbourhoods
    # The two alternative releases of a table whose default is the label-specific projection.
    - dataset=county,tolokers method=private_mfp method.aim=false method.name=unaimed epsilon=8
    - >-
      dataset=county,tolokers method=private_mfp method.beyond_graph=true method.name=beyond_graph
      epsilon=4,8
  by_dataset:
    # Round bounds, in percent or per 1,000 people, chosen after inspecting the table's quantiles.
    county: >-
      dataset.bounds={migration:[-50,50],birth:[0,30],death:[0,25],education:[0,70],unemployment:[0,25],election:[-1,1]}
    # Four rates, four indicators of one category, and two flags.
    tolokers: >-
      task.metric=auc dataset.bounds=[0,1]
      dataset.categories={kind:[feature_4,feature_5,feature_6,feature_7]}
    minesweeper: >-
      task.metric=auc
      dataset.categories={cell:[feature_0,feature_1,feature_2,feature_3,feature_4,feature_5,feature_6]}
    # LPGNN's split.
    cora: protocol=lpgnn classifier=plus
    pubmed: protocol=lpgnn classifier=plus
    mixhop: protocol=lpgnn classifier=plus
