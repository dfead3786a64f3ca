"""promptfoo's tests, with the meaning that promptfoo gives them."""
