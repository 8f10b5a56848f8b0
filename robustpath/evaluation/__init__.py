"""Accuracy with intervals, fidelity and sanity checks."""
