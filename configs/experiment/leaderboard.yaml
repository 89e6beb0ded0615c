# @package _global_
# MFP+ and its baselines under each missingness pattern.
out: outputs/leaderboard
experiment:
  name: leaderboard
  seeds: 10
  grids:
    - dataset=cora,citeseer,pubmed method=fp,mfp,pcfi,fisf,mfp_plus,full
    - dataset=cora,citeseer,pubmed method=fp,mfp,pcfi,fisf,mfp_plus sparsity=structural
    - dataset=photo,computers method=fp,mfp,pcfi,fisf,mfp_plus
    - dataset=cora method=fp,mfp,pcfi,fisf,mfp_plus sparsity=by_value,by_class
