name: sage
_target_: mfp_exp.nn.sage.SAGE
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
