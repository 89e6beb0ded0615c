name: nfa_labels
_target_: mfp_exp.learners.nfa.NFA
labels: true
# These three were chosen by experiment=tables_tuning.
leaves: 31
column_share: 0.3
extra_trees: true
learning_rate: 0.05
patience: 50
