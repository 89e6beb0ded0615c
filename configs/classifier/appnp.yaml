name: appnp
_target_: mfp_exp.nn.appnp.APPNP
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
steps: 10
teleport: 0.1
