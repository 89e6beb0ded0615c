# An MLP whose predictions are then refined with the training labels: the head of mfp_plus.
name: plus
_target_: mfp_exp.nn.appnp.APPNP
hidden: 64
layers: 2
dropout: 0.5
refine: true
learning_rate: 0.01
# Adds prior / (training nodes) to the weight decay, so that it decreases with more labels.
prior: 2
epochs: 500
patience: 50
