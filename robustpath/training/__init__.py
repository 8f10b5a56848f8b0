"""The training loop, and an objective for each kind of model."""
