"""Commands that help to set up a gate and keep it sound."""
