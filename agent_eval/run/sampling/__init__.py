"""Gets the trials that a stage asks for, from what is stored or by running them."""
