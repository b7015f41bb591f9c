"""Recognition of images: the trained system, its model file, pages, writer adaptation and batches."""
