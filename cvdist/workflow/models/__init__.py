"""What is put around the user's estimator: preprocessing, a coded or transformed target, and early stopping."""
