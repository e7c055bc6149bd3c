"""The types, errors and small helpers that every other layer uses. It imports none of them."""
