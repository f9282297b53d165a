"""Stage 2: which rows to learn from, their whitening and their time scale."""
