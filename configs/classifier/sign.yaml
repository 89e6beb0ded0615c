# Trains in mini-batches, on features that are streamed to disk if they do not fit in memory.
name: sign
_target_: mfp_exp.nn.sign.SIGN
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
hops: [0, 2]
batch_size: 1024
learning_rate: 0.003
epochs: 100
patience: 5
