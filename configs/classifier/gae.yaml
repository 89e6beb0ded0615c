# For task=link, which trains any net as a graph autoencoder: the encoder of PCFI and FSD-CAP.
name: gae
_target_: mfp_exp.nn.gcn.GCN
hidden: 32
layers: 2
dropout: 0
# At 0.01, the dense features of Photo and Computers make every ReLU unit inactive.
learning_rate: 0.003
epochs: 200
# The weights of the best validation epoch are kept. null keeps those of the last.
patience: 200
