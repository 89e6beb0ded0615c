name: residual_sage
_target_: mfp_exp.nn.residual_sage.ResidualSAGE
hidden: 32
layers: 4
# These three were chosen by experiment=tables_tuning.
dropout: 0.1
learning_rate: 0.01
weight_decay: 0.001
epochs: 300
patience: 30
