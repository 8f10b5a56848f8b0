"""Attacks: each takes a target, tiles, labels, a perturbation and generators, and gives changed tiles."""
