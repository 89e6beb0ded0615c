name: classify
_target_: mfp_exp.experiments.tasks.classify.classify
# A label with fractions, or with too many values to be classes, is regressed.
label_kind: auto
# The metric for model selection and the decision threshold. null means accuracy, or r2 for numbers.
metric: null
# Stop at the held-out scores: no controls, plots, predictions or model.
scores_only: false
