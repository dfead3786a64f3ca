"""Sizes past which input is refused."""

MIB = 1024 * 1024

RULES_FILE_BYTES = 8 * MIB
NESTING = 64
YAML_VALUES = 1_000_000
# A mapping takes so many times the memory of another value, and counts as that many.
MAPPING_VALUES = 5
TOOL_NAMES = 50_000
EXPANDED_CHARACTERS = 32 * MIB
CASES = 20_000
TRIALS = 1_000
REPLIES = 100
PROBES = 20
CONCURRENCY = 256
TIMEOUT_SECONDS = 86_400
PATTERN_VARIANTS = 256
PATTERN_WILDCARDS = 8
SYMLINK_HOPS = 40
SYMLINK_NAMES = 200_000
ANSWER_BYTES = MIB
# A model's whole reply, or an agent program's stream of events.
STREAM_BYTES = 32 * MIB
# An agent program's log repeats what its stream of events says once.
LOG_BYTES = 8 * STREAM_BYTES
MUTATED_FILE_BYTES = 256 * 1024
MUTANTS_BYTES = 32 * MIB
SHARDS = 256
SHARD_BYTES = 512 * MIB
REGEX_SECONDS = 2
REGEX_REPEATS = 100_000
