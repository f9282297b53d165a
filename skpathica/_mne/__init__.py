"""The bridge to MNE-Python, which is imported only when one of its objects is at hand."""
