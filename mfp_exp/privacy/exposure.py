"""The paper's two measures of exposure: each column's RMSE and correlation to its nearest view."""

import torch

PERCENTILES = (5, 25, 50, 75, 95)


def split_views(output: torch.Tensor, num_features: int) -> list[torch.Tensor]:
    """Split `output` into matrices of shape (nodes, num_features), aligned with the features.

    Methods put such views first, so a narrower remainder is dropped. If the whole output is
    narrower, its columns are repeated to make one view.
    """
    if output.shape[1] < num_features:
        return [output[:, torch.arange(num_features) % output.shape[1]]]
    return [view for view in output.split(num_features, dim=1) if view.shape[1] == num_features]


def compute_column_exposure(truth: torch.Tensor, output: torch.Tensor) -> dict[str, torch.Tensor]:
    """Compare each view of `output` with the observed entries of `truth` (nodes, features).

    Returns:
        Tensors of shape (features,). `rmse` is the minimum over the views, `standardised_rmse` the
        same for standardised columns, and `zero_rmse` that of an all-zero output. `correlation` is
        the Pearson correlation of greatest magnitude, or 0 for a constant column.
    """
    observed_mask = ~truth.isnan()
    observed_count = observed_mask.sum(0).clamp_min(1)

    def average(values: torch.Tensor) -> torch.Tensor:
        return (values * observed_mask).sum(0) / observed_count

    def standardise(values: torch.Tensor) -> torch.Tensor:
        mean = average(values)
        std = average((values - mean).square_()).sqrt()
        return (values - mean).div_(torch.where(std > 1e-6 * mean.abs(), std, 1e38))

    truth = truth.nan_to_num(0)
    scaled_truth = standardise(truth)
    view_moments = []
    for view in split_views(output, truth.shape[1]):
        scaled = standardise(view)
        errors = average((view - truth).square_()), average((scaled - scaled_truth).square_())
        view_moments.append(torch.stack([*errors, average(scaled * scaled_truth)]))
    mse, scaled_mse, correlation = torch.stack(view_moments, dim=1)
    return {
        "rmse": mse.amin(0).sqrt(),
        "zero_rmse": average(truth.square()).sqrt(),
        "standardised_rmse": scaled_mse.amin(0).sqrt(),
        "correlation": correlation.gather(0, correlation.abs().argmax(0, keepdim=True))[0],
    }


def compute_exposure_metrics(truth: torch.Tensor, output: torch.Tensor) -> dict[str, float]:
    """Return the percentiles of `compute_column_exposure` over the columns, such as `rmse_50`."""
    columns = compute_column_exposure(truth, output)
    magnitude = columns["correlation"].abs()
    return {
        **{
            f"{name}_{percentile}": float(values.quantile(percentile / 100))
            for name, values in columns.items()
            for percentile in PERCENTILES
        },
        "correlation_magnitude": float(magnitude.mean()),
        "weak_correlation_share": float((magnitude <= 0.1).float().mean()),
    }
