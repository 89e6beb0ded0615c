name: linear
_target_: mfp_exp.learners.ensemble.Ensemble
members:
  linear:
    _target_: mfp_exp.learners.tabular.linear.Linear
# Use the neighbours' labels as features, never the node's own label.
label_views: true
gnn: null
