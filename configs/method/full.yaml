name: full
_target_: mfp_exp.methods.simple_imputation.Full
