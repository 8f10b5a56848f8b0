"""Statistics of an evaluation: intervals, the worst case and comparisons. Nothing here imports torch."""
