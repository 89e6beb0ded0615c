import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mfp_exp.imputation.gaussian import Gaussian

CASES = st.integers(0, 10**6), st.integers(1, 6)


def build_case(seed, width):
    """Return a covariance, and rows in which each missing pattern occurs twice in succession."""
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(width, width + 2))
    missing_mask = np.repeat(rng.random((6, width)) < 0.5, 2, 0)
    x = np.where(missing_mask, np.nan, rng.normal(size=(12, width)))
    return root @ root.T + 0.1 * np.eye(width), x


def condition_dense(covariance, row):
    """Return the mean and covariance of the row's missing entries, by the Schur complement."""
    mask = np.isnan(row)
    slopes = covariance[mask][:, ~mask] @ np.linalg.inv(covariance[~mask][:, ~mask])
    return slopes @ row[~mask], covariance[mask][:, mask] - slopes @ covariance[~mask][:, mask]


@given(*CASES)
def test_conditional_means_match_the_schur_complement(seed, width):
    covariance, x = build_case(seed, width)
    expected = x.copy()
    for row in expected:
        row[np.isnan(row)] = condition_dense(covariance, row)[0]
    np.testing.assert_allclose(Gaussian(covariance).condition(x)[0], expected, atol=1e-4)


@given(*CASES)
def test_conditional_deviations_match_the_schur_complement(seed, width):
    covariance, x = build_case(seed, width)
    expected = np.zeros_like(x)
    for row, variances in zip(x, expected, strict=True):
        variances[np.isnan(row)] = np.diag(condition_dense(covariance, row)[1])
    actual = Gaussian(covariance).condition(x, slice(width // 2, None))[1]
    np.testing.assert_allclose(actual**2, expected[:, width // 2 :], rtol=1e-4)


def test_draws_have_the_conditional_covariance():
    covariance, row = build_case(0, 4)[0], np.array([np.nan, 1, np.nan, np.nan])
    mean, expected = condition_dense(covariance, row)
    # A draw is linear in the noise, so the unit vectors give a square root of its covariance.
    draws = Gaussian(covariance).condition(np.tile(row, (4, 1)), noise=np.eye(4, dtype="f4"))[0]
    root = draws[:, np.isnan(row)] - mean
    np.testing.assert_allclose(root.T @ root, expected, atol=1e-4)


def test_conditioning_does_not_modify_its_input():
    x = np.array([[1, np.nan]], np.float32)
    Gaussian(np.eye(2)).condition(x)
    assert np.isnan(x[0, 1])


def test_complete_rows_give_the_sample_covariance_shrunk_towards_its_diagonal(rng):
    x = (rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3))).astype(np.float32)
    sample = x.T @ x / 30
    expected = (30 * sample + 2 * np.diag(np.diag(sample))) / 32
    np.testing.assert_allclose(Gaussian.fit(x).covariance, expected, rtol=1e-4)


def test_the_covariance_is_recovered_from_values_missing_at_random(rng):
    covariance = np.array([[1, 0.8], [0.8, 1]])
    x = rng.multivariate_normal([0, 0], covariance, 20_000).astype(np.float32)
    x[np.abs(x[:, 0]) > 1, 1] = np.nan
    assert np.nanvar(x[:, 1]) < 0.6
    np.testing.assert_allclose(Gaussian.fit(x).covariance, covariance, atol=0.08)


def test_contradictory_pairs_give_a_positive_definite_initial_covariance(rng, monkeypatch):
    monkeypatch.setattr("mfp_exp.imputation.gaussian.EM_ITERATIONS", 0)
    patterns = np.repeat([[1, 1, np.nan], [np.nan, 1, 1], [1, np.nan, -1]], 100, 0)
    x = (patterns * rng.normal(size=(300, 1))).astype(np.float32)
    assert np.linalg.eigvalsh(Gaussian.fit(x).covariance).min() > 0
