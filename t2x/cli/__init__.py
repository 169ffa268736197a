"""The commands: the only code that knows flags."""
