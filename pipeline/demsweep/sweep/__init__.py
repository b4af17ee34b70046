"""A sweep from its spec to a sealed cube: what the driver does, and what the workers do for it."""
