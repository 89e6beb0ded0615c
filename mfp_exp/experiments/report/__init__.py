"""Tables, figures and claim verdicts, computed from job records. Nothing here imports torch."""
