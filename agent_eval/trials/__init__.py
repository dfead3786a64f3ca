"""Running trials: scheduling, retries and spend."""
