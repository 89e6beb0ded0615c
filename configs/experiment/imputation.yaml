# @package _global_
# The default imputer and its baselines on real tables.
out: outputs/imputation
experiment:
  name: imputation
  seeds: 3
  # Part of every grid.
  common: >-
    task=impute dataset=county,london,tolokers,twitch,amherst,openflights
    sparsity=0.1,0.5,0.9 sparsity.pattern=uniform,structural,by_value
  grids:
    - task.imputer=default,mean,neighbours,fp,pcfi,iterative,forest
  # One more grid for each of these packages that is installed.
  if_installed:
    miceforest: task.imputer=miceforest
  # Skipped if MFP_DATA_DIR lacks them, as they are not downloaded.
  if_present: [amherst, openflights]
