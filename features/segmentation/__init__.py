"""Text line segmentation of page images, by ridge detection and seam carving."""
