name: zero
_target_: mfp_exp.methods.simple_imputation.ZeroFill
