"""What a run takes from earlier results on the default branch."""
