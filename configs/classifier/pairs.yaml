# For task=link: tabular learners on pair features.
name: pairs
_target_: mfp_exp.link_prediction.pairs.PairLearner
members:
  trees:
    _target_: mfp_exp.learners.tabular.gbdt.Trees
    learning_rate: 0.15
    leaves: 10
    rounds: 150
# The maximum number of training edges.
edges: 20000
