"""Times the cuda device beside PyTorch. It needs no network: large models get seeded weights."""
