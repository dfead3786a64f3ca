"""What the trials show beyond the verdict: where a finding points, why it came, and notes on cases."""
