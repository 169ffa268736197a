"""Problems: reading files, vocabularies, generated records and batches."""
