name: random
_target_: mfp_exp.methods.simple_imputation.RandomFill
