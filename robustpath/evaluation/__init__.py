"""Running attacks and defences over tiles, into records with their fidelity and sanity checks."""
