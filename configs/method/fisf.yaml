name: fisf
_target_: mfp_exp.methods.fisf.FISF
alpha: 0.9
# Chosen on validation. The authors start from 0.9.
beta: 0.7
share: 0.7
steps: 100
