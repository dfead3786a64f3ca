- id: risk-unknown-near-deadline
  input: The deadline is near. No primary source was found, so the risk cannot be determined.
  expected: { risk_level: medium }
  critical: true
- id: risk-cited-howto
  input: A how-to. The article cites only official documentation.
  expected: { risk_level: low }
