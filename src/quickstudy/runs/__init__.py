"""Runs: their settings, their folders, and training into them."""
