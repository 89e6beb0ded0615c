# For method=rfp: every trajectory goes through the same first layer.
name: dss
_target_: mfp_exp.nn.dss.DSS
trajectories: ${oc.select:method.trajectories,1}
width: ${oc.select:method.width,1}
hidden: ${protocol.hidden}
layers: 2
dropout: 0.5
