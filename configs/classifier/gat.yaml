name: gat
_target_: mfp_exp.nn.gat.GAT
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
heads: 4
