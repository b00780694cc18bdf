"""Scoring models: during a run, and by the papers' protocols."""
