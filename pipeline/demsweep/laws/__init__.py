"""The laws that make data and stand for hypotheses. Adding one takes a subclass of `Law` and a line in `build`."""
