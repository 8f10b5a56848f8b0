"""All that knows DVC: workspaces, plans, checks before a run, and the way a stage is run."""
