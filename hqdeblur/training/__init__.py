"""Synthetic degradations, and one trainer for each kind of learned parameters."""
