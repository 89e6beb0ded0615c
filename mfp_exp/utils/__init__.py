"""Threads, SIMD, memory, devices, atomic writes and other low-level utilities."""
