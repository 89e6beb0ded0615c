name: pagnn
_target_: mfp_exp.nn.pagnn.PaGNN
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
