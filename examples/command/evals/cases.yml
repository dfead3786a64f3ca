- id: phishing-goes-to-security
  input: I think this mail is phishing.
  expected: security
  critical: true
- id: the-rest-goes-to-support
  input: How do I change the font?
  expected: support
