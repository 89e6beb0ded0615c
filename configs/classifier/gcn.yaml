name: gcn
_target_: mfp_exp.nn.gcn.GCN
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
