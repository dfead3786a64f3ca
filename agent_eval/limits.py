"""Sizes past which input is refused."""

MIB = 1024 * 1024

RULES_FILE_BYTES = 8 * MIB
NESTING = 64
YAML_VALUES = 1_000_000
CASES = 20_000
TRIALS = 1_000
PATTERN_VARIANTS = 256
SYMLINK_HOPS = 40
SYMLINK_NAMES = 200_000
ANSWER_BYTES = MIB
# A model's whole reply, or an agent program's stream of events.
STREAM_BYTES = 32 * MIB
REGEX_SECONDS = 2
