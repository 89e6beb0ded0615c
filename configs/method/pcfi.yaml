name: pcfi
_target_: mfp_exp.methods.pcfi.PCFI
# Chosen on validation, as is beta. The authors start from 0.9 and 1.
alpha: 0.7
beta: 0.0001
steps: 100
