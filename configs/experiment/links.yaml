# @package _global_
# Link prediction and its baselines. Each autoencoder's settings were chosen on validation edges.
out: outputs/links
experiment:
  name: links
  seeds: 10
  common: task=link dataset=cora,citeseer,pubmed,photo,computers sparsity=0.995
  grids:
    - classifier=pairs sparsity=1,0.995,0.5,0
    - classifier=resource_allocation
    - classifier=gae method=fp dataset=cora,pubmed classifier.learning_rate=0.01
    - classifier=gae method=fp dataset=citeseer,photo,computers
    - classifier=gae method=pcfi dataset=cora,pubmed classifier.learning_rate=0.01
    - classifier=gae method=pcfi dataset=citeseer method.alpha=0.9 method.beta=1
    - >-
      classifier=gae method=pcfi dataset=photo,computers method.alpha=0.9 method.beta=1
      classifier.learning_rate=0.001
    - classifier=gae method=fp,full sparsity=0.5 dataset=cora,citeseer
    - classifier=gae method=fp,full sparsity=0.5 dataset=pubmed classifier.learning_rate=0.03
    - classifier=gae method=fp,full sparsity=0.5 dataset=photo,computers classifier.learning_rate=0.001
    # With the last epoch's weights, as in PCFI's protocol.
    - >-
      classifier=gae method=fp dataset=pubmed classifier.learning_rate=0.01
      classifier.patience=null classifier.name=gae_last
