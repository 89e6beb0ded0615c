"""Figures 2 and 3: how near a method's output lies to the original columns."""

from mfp_exp.experiments.tasks.job import Job, TaskResult
from mfp_exp.privacy.exposure import compute_exposure_metrics


def exposure(job: Job) -> TaskResult:
    """Return percentiles over the columns of their RMSE and correlation to the nearest view."""
    method = job.feature_method
    output = method.features(job.preprocessor.observe(method))
    truth = job.preprocessor.compute_unmasked_features(method)
    metrics = compute_exposure_metrics(truth, output)
    summary = [
        f"Median over columns: RMSE {metrics['rmse_50']:.3g} "
        f"(all zeros would score {metrics['zero_rmse_50']:.3g}), "
        f"correlation {metrics['correlation_50']:.3f}"
    ]
    return TaskResult(metrics, summary)
