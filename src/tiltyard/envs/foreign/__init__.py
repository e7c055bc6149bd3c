"""The environments of other libraries as games: Gymnasium, PettingZoo and ML-Agents."""
