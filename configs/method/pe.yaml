name: pe
_target_: mfp_exp.methods.pe.PE
# A list gives candidates, from which each job selects by validation score.
count: [16, 32, 64]
