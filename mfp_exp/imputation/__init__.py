"""Imputation of a node table's missing values, in each column's own units.

In the order of the data flow:

1. `group_columns` splits a wide table into groups of correlated columns.
2. `FeatureEncoder` turns each column into one or more standardised *encoded features*.
3. `FeatureExtractor` adds each node's neighbour features, which exclude the node's own row.
4. `JointGaussianModel` predicts every encoded feature from the graph and the rest of the row.
5. `NumericModel` or `CategoricalModel` refines that prediction for one column.
6. `fit_column_models` compares it with two simpler strategies on held-out cells, and calibrates
   its intervals or probabilities there.
7. `ColumnGroupImputer` applies the fitted models, and `rules` enforces linear constraints.
"""
