# null disables a member: classifier.members.mlp=null classifier.gnn=null.
name: ensemble
_target_: mfp_exp.learners.ensemble.Ensemble
members:
  trees:
    _target_: mfp_exp.learners.tabular.gbdt.Trees
    learning_rate: 0.1
    leaves: 15
    rounds: 500
  linear:
    _target_: mfp_exp.learners.tabular.linear.Linear
  own_linear:
    _target_: mfp_exp.learners.tabular.linear.OwnLinear
  mlp:
    _target_: mfp_exp.learners.tabular.mlp.MLP
    hidden: 64
    learning_rate: 0.01
    epochs: 30
# Use the neighbours' labels as features, never the node's own label.
label_views: true
gnn:
  _target_: mfp_exp.learners.deep.DeepGNN
  hidden: 16
  layers: 6
  learning_rate: 0.03
  epochs: 30
