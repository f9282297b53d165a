"""The lifted signature contrast: its terms, its null distribution, and the statistics on them."""
