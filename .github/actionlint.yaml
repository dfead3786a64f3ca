paths:
  examples/workflows/*.yml:
    ignore:
      # GitHub added this key after actionlint 1.7.12.
      - unexpected key "cache-mode" for "job" section
