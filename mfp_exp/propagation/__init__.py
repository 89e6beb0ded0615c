"""The clamped diffusion engine and its kernels, the harmonic solver, and missing-value masks."""
