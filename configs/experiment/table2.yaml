# @package _global_
# Accuracy with 99% of the values missing, and two controls.
out: outputs/paper
experiment:
  name: table2
  seeds: 10
  grids:
    - dataset=cora,citeseer,pubmed method=pagnn,gcnmf,pe,lp,fp,rfp,mfp,full,placebo,noise
