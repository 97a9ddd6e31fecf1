"""Source injection, the reference fit, and what is measured with them."""
