# @package _global_
defaults:
  - override /protocol: stratified
  - override /sparsity: none
  - override /method: neighbourhoods

dataset:
  name: table
  _target_: mfp_exp.io.load.from_files
  # If null, the table is a graph file's node attributes, or has no columns.
  nodes: null
  edges: ???
  label: null
  # classes or numbers. null lets the task decide.
  label_kind: null
  # A column with the values train, validation or test.
  split: null
  # With no id column, a node's id is its row number from 0.
  id: null
  # More missing-value markers: [0,-1] for every column, or {year:[0]} for some.
  missing: null
  # Default markers that are values: [NA], or {continent:[NA]}.
  not_missing: null
  categorical: null
  numeric: null
  features: null
  ignore: null
  # point or comma, where a number such as 1,234 is ambiguous.
  decimal: null
  # day_first or month_first, where a date such as 01/02/2024 is ambiguous.
  dates: null
  # Each applies to both files, or is a mapping such as {nodes:People,edges:Links}.
  encoding: null
  separator: null
  quote: null
  sheet: null
  # The edge list's columns, by name or by number from 1, if its header is ambiguous.
  source: null
  target: null
  # Also true or false, for whether a third column holds weights.
  weight: null
  # Keep edge directions, from source to target.
  directed: false
  # For a release: {age:[18,100]}, {sex:[female,male]} and [region].
  bounds: null
  categories: null
  public: null
