"""The `lint` gate: agent files that are broken, as far as the files alone show."""
