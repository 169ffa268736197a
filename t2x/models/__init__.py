"""Built-in models and hparams sets. Each file here is found on the first look-up."""
