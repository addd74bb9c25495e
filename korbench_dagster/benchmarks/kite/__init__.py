"""KITE: instruction following in Korean, and a user's own instruction sets in its format."""
