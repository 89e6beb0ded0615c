"""Privacy mechanisms, estimators over their reports, and the inference attacks of the audit."""
