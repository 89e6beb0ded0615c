# For task=link: the unchanged features, missing values included.
name: unfilled
_target_: mfp_exp.methods.unfilled.Unfilled
