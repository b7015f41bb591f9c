"""Online handwriting: rasterization of pen strokes, and the trajectory features of Graves et al. (2009)."""
