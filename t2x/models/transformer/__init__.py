"""The Transformers that train from nothing: for translation, as an encoder, and as a language model."""
