"""What a case puts in the place of real commands, real tools and the model's first replies."""
