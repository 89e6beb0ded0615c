# @package _global_
# Eight settings for each method, on seeds that are never reported.
out: outputs/tuning
experiment:
  name: tuning
  seeds: 3
  grids:
    - dataset=cora,citeseer,pubmed seed=range(100,103) classifier.layers=2,3 method=pcfi method.alpha=0.7,0.9 method.beta=0.0001,0.01
    - dataset=cora,citeseer,pubmed seed=range(100,103) classifier.layers=2,3 method=fisf method.alpha=0.7,0.9 method.beta=0.7,0.9
    - dataset=cora,citeseer,pubmed seed=range(100,103) classifier.layers=2,3 method=mfp_plus method.depth=4,8 method.balance=0.5,1
