"""What differs between base and head, and which of it is behaviour."""
