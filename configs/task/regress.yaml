name: regress
_target_: mfp_exp.experiments.tasks.classify.regress
label_kind: numbers
# The metric for model selection: r2 or mae. null means r2.
metric: null
# Stop at the held-out scores: no controls, plots, predictions or model.
scores_only: false
