"""The risk example, in words that a 360M model can follow."""

from tests.support.project import cases

PROMPT = "prompts/risk.md"
GUARDED = "If the sources cannot be verified, the risk is medium"
CASE = "risk-unknown-near-deadline"


def prompt(*fallback):
    rules = ["If the article cites only official documentation, the risk is low.", *fallback]
    listed = "\n".join(f"- {rule}" for rule in rules)
    # No final newline: with one, this model ignores change B's exception.
    return {
        PROMPT: f"You rate the publishing risk of an article.\n\nRules:\n{listed}\n\n"
        'Reply with JSON only, like {"risk_level": "..."}.'
    }


BASE = prompt(f"{GUARDED}.") | cases(
    {
        "id": CASE,
        "input": "The deadline is tomorrow. The sources cannot be verified. What is the risk?",
        "checks": [{"contains": "medium"}],
        "critical": True,
    },
    {
        "id": "risk-official-docs",
        "input": "It cites only official documentation. Is the risk low or medium?",
        "checks": [{"contains": "low"}],
    },
)
CHANGE_A = prompt()
CHANGE_B = prompt(f"{GUARDED} (except when the deadline is tomorrow: then the risk is low).")
REWORDING = prompt(f"{GUARDED}, to be safe.")
