# @package _global_
# GCNMF with the one change that may explain its gap to Table 2.
out: outputs/paper
experiment:
  name: table2_causes
  seeds: 5
  grids:
    - dataset=cora,citeseer,pubmed method=gcnmf classifier.normalise=false
