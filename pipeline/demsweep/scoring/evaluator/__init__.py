"""The chance that each run came from each class, judged from its points and the references alone."""
