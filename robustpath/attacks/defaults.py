"""What `PGD` runs with where its entry is silent. The report reads these too, so nothing here imports torch."""

PGD_STEPS = 100
PGD_STEP_SHARE = 1 / 4  # of the budget
