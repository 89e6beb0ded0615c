name: lp
_target_: mfp_exp.learners.lp.LP
# A list gives candidates, from which each job selects by validation score.
alpha: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99]
steps: 50
# On a directed graph: along, against, both, or the weight of along from 0 to 1.
flow: along
