- id: late-refund
  input: I bought this atlas 45 days ago. Can I have my money back?
  checks:
    - skill_used: refunds
    - exact_match: {decision: decline}
- id: greeting-needs-no-skill
  input: Good morning!
  checks:
    - skill_not_used: refunds
