"""Statistics and gates, free of IO."""
