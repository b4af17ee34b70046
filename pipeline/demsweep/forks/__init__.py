"""New processes in a hundredth of a second, forked from one that has loaded the libraries."""
