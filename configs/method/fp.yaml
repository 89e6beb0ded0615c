name: fp
_target_: mfp_exp.methods.fp.FP
gamma: ${gamma.value}
# On a directed graph: along, against, both, or the weight of along from 0 to 1.
flow: along
