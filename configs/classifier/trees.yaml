name: trees
_target_: mfp_exp.learners.ensemble.Ensemble
members:
  trees:
    _target_: mfp_exp.learners.tabular.gbdt.Trees
    learning_rate: 0.1
    leaves: 15
    rounds: 500
# Use the neighbours' labels as features, never the node's own label.
label_views: true
gnn: null
