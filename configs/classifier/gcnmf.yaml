name: gcnmf
_target_: mfp_exp.nn.gcnmf.GCNMF
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
components: 5
# false aggregates the first layer with A + I in place of the normalised matrix.
normalise: true
