"""What the trials reached and exercised, and what they did not."""
