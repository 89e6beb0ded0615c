name: mfp
_target_: mfp_exp.methods.mfp.MFP
eta: ${eta.value}
gamma: ${gamma.value}
p: 0.8
mu: 0
sigma: 1
aggregation: concat
