"""Attacks on tiles in [0, 1], and the budgets that bound them."""
