"""Blind estimation of the kernel."""
