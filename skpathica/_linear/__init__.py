"""Stage 3: a linear unmixing. It is `InnovationICA`'s result, and the flow's start."""
