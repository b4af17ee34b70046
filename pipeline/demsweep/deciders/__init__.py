"""Deciders see a run's data and their own parameters. Only the two baselines see the truth."""
