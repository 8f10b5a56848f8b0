"""Defences: modules from tiles to tiles."""
