"""The reference results in docs/results, and the tables and the picture that the manual makes of them."""
