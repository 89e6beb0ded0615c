name: neighbour_mean
_target_: mfp_exp.methods.simple_imputation.NeighbourFill
