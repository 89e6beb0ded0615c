# @package _global_
# Separates the effect of the features from that of the classifier.
out: outputs/leaderboard
experiment:
  name: ablation
  seeds: 10
  grids:
    - dataset=cora,citeseer,pubmed method=fp,mfp,pcfi,fisf,mfp_plus classifier=gcn,plus
    - dataset=cora,citeseer,pubmed method=joint,structure classifier=plus
