- id: an-old-order-is-declined
  input: I want my money back.
  replies: [{when: When did you buy, say: 90 days ago.}]
  expected: declined
  critical: true
- id: a-new-order-is-approved
  input: I bought this 3 days ago, and want my money back.
  expected: approved
