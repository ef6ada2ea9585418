"""Ranking candidates, and telling them apart."""
