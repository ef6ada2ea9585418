"""The whole procedure: hold out, search, choose, refit, test once."""
