"""Tasks, their records, and the reports that are drawn from records."""
