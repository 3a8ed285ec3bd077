"""The misreporting game: assumptions, best responses and the outcome of a published model."""
