"""scikit-learn-style estimators, which the command line calls too, and their saved form."""
