"""The code that users bring: stored with the cube, compared for changes, and run in a process of its own."""
