"""Pictures of a cube, drawn with matplotlib."""
