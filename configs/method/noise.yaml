name: noise
_target_: mfp_exp.methods.noise.Noise
width: 1024
gamma: ${gamma.value}
