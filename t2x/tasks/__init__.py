"""One module for each task, with its source, encoder, head, metrics and registered problems."""
