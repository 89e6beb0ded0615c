name: rfp
_target_: mfp_exp.methods.rfp.RFP
width: 16
trajectories: 10
gamma: ${gamma.value}
normaliser: l2
# Initial steps dropped from each trajectory. null keeps only the last. RFP's paper uses 0.
skip: null
