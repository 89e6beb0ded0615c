name: mlp
_target_: mfp_exp.nn.appnp.APPNP
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
