"""Operations on pixels: batches, stains and wavelets."""
