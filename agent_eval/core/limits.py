"""Sizes past which input is refused. `make reference` puts each comment into the manual."""

MIB = 1024 * 1024

RULES_FILE_BYTES = 8 * MIB  # A config, a case file or an agent's settings file
NESTING = 64  # Levels of nesting in such a file
YAML_VALUES = 1_000_000  # Values in such a file, with YAML aliases expanded
MAPPING_VALUES = 5  # Values that one mapping counts as, since it takes more memory
TOOL_NAMES = 50_000  # Tools that the checks of one file name
EXPANDED_CHARACTERS = 32 * MIB  # Text in one file, with YAML aliases expanded
CASES = 20_000  # Cases in one suite
TRIALS = 1_000  # `trials`
REPLIES = 100  # `replies` of one case, and `max_replies`
PROBES = 20  # `probes`
CONCURRENCY = 256  # `concurrency`, and an `http` agent's `instances`
TIMEOUT_SECONDS = 86_400  # `timeout_s`
PATTERN_VARIANTS = 256  # Patterns that the braces of one pattern give
PATTERN_WILDCARDS = 8  # Wildcards in one pattern
SYMLINK_HOPS = 40  # Symlinks on the way to one file
SYMLINK_NAMES = 200_000  # Names that symlinked folders add
ANSWER_BYTES = MIB  # An answer
STREAM_BYTES = 32 * MIB  # A request, a reply, a program's output, or a file that a check reads
LOG_BYTES = 8 * STREAM_BYTES  # An agent program's log, which repeats its output
MUTATED_FILE_BYTES = 256 * 1024  # A file for `mutate` or `suggest`
MUTANTS_BYTES = 32 * MIB  # The JSON that `suggest --mutants` reads
SHARDS = 256  # Shards in one run
SHARD_BYTES = 512 * MIB  # One shard's report
REGEX_SECONDS = 2  # One regex on one text
REGEX_REPEATS = 100_000  # Repeats that one regex demands, where `(a{100}){100}` is 10,000
