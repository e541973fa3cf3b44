"""A Flower app that uses the StableMean strategy."""
