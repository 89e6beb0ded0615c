name: mean
_target_: mfp_exp.methods.simple_imputation.MeanFill
