"""Photographs, kernels and parameters on disk."""
