"""Tile sources, splits and the tile store."""
