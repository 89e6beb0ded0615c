# @package _global_
defaults:
  - override /method: unfilled
  - override /classifier: pairs

task:
  name: link
  _target_: mfp_exp.experiments.tasks.link.link
  # A column that is named as the label is never read, whatever it holds.
  label_kind: auto
  # The fractions of the edges that are held out.
  validation: 0.05
  test: 0.1
  # The number of new neighbours to suggest for each node.
  suggestions: 10
  # A file of pairs to score instead, laid out as an edge list.
  pairs: null
  # Stop at the held-out scores: no links.csv and no model.
  scores_only: false
