"""The only code that knows scikit-learn's private functions and keywords."""
