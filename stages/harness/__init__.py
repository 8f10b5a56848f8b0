"""What the stages share: paths, plans, and the way a stage is run."""
