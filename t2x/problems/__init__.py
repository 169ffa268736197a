"""Built-in problems. Each file here is found and imported on the first look-up."""
