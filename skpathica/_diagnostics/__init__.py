"""Whether each component can be believed, without the true sources."""
