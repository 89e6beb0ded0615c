name: placebo
_target_: mfp_exp.methods.placebo.Placebo
eta: ${eta.value}
gamma: ${gamma.value}
p: 0.8
mu: 0
sigma: 1
aggregation: concat
# On a directed graph: along, against, both, or the weight of along from 0 to 1.
flow: along
