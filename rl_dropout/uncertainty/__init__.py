"""Uncertainty from any torch model that has dropout."""
