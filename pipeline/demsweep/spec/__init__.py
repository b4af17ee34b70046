"""From a TOML file to a checked, frozen description of a sweep. Nothing here runs the code that a spec names."""
