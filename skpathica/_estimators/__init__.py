"""The scikit-learn classes: options and fitted attributes, over the stages' functions."""
