// Compares the steps of two trials. A text is an index into the case's texts, so equal texts have equal indexes.

// Two trials differ in their model calls and in the words between tool calls even when they do the same.
function comparedSteps(trial, other) {
  const unobserved = [...trial.unobserved, ...other.unobserved];
  const turns = new Set();
  const isCompared = (step) => {
    if (step.kind === "tool_call") return !unobserved.includes("tool_calls");
    if (step.kind === "skill_load") return !unobserved.includes("skills");
    if (step.kind === "model_call" || step.origin === "model" || "parent" in step) return false;
    return step.origin !== "agent" || (!turns.has(step.turn) && turns.add(step.turn));
  };
  return trial.steps.toReversed().filter(isCompared).reverse();
}

function stepKey({ kind, role, text, name, args, outcome }) {
  return [kind, role, text, name, args, outcome].join();
}

// The index pairs of a longest common subsequence. It pairs the earliest of equal items.
function commonPairs(base, head) {
  const width = head.length + 1;
  const lengths = new Uint16Array((base.length + 1) * width);
  for (let i = base.length - 1; i >= 0; i--) {
    for (let j = head.length - 1; j >= 0; j--) {
      const at = i * width + j;
      lengths[at] = base[i] === head[j] ? lengths[at + width + 1] + 1 : Math.max(lengths[at + width], lengths[at + 1]);
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < base.length && j < head.length; ) {
    if (base[i] === head[j]) pairs.push([i++, j++]);
    else if (lengths[(i + 1) * width + j] >= lengths[i * width + j + 1]) i++;
    else j++;
  }
  return pairs;
}

// For each side, a map from a step to its marks: first, only, reordered, repeats and otherResult.
function compareSteps(trials, texts) {
  const marks = trials.map((trial) => new Map(trial.steps?.map((step) => [step, {}])));
  trials.forEach((trial, side) => markRepeats(trial.steps ?? [], marks[side]));
  if (!trials.every((trial) => trial.steps)) return marks;
  const steps = [comparedSteps(trials[0], trials[1]), comparedSteps(trials[1], trials[0])];
  const keys = steps.map((list) => list.map(stepKey));
  const mark = (side, index, name) => steps[side][index] && (marks[side].get(steps[side][index])[name] = true);
  const unpaired = keys.map((list) => new Set(list.keys()));
  for (const pair of commonPairs(...keys)) {
    const results = pair.map((index, side) => steps[side][index].result);
    pair.forEach((index, side) => {
      unpaired[side].delete(index);
      if (!results.includes(undefined) && results[0] !== results[1]) mark(side, index, "otherResult");
    });
  }
  // What a cut transcript lacks may be in the part that was left out.
  const isWhole = trials.every((trial) => !trial.stepsLeftOut);
  for (const side of isWhole ? [0, 1] : []) {
    const others = [...unpaired[1 - side]].map((index) => keys[1 - side][index]);
    for (const index of unpaired[side]) {
      const found = others.indexOf(keys[side][index]);
      if (found >= 0) others.splice(found, 1);
      mark(side, index, found >= 0 ? "reordered" : "only");
    }
  }
  const first = firstDifference(steps, keys, texts, Math.min(...trials.map(({ failedTurn }) => failedTurn ?? Infinity)));
  const shortest = Math.min(...keys.map((list) => list.length));
  if (isWhole || first < shortest - 1) [0, 1].forEach((side) => mark(side, first, "first"));
  return marks;
}

function firstUnequal([base, head]) {
  return (base.length > head.length ? base : head).findIndex((_, index) => base[index] !== head[index]);
}

// A model words every turn differently, so words count only in the turn that failed a check, or if no others differ.
function firstDifference(steps, keys, texts, failedTurn) {
  const action = (step) => (["agent", "simulated_user"].includes(step.origin) ? step.origin : stepKey(step));
  const isSeen = (at) => steps.every((list) => list[at]?.result !== undefined);
  // A long word with a digit is mostly an id or a time, which differs in every trial.
  const steady = (result) => (texts[result] ?? "").replace(/[\w:.-]{6,}/g, (word) => (/\d/.test(word) ? "" : word));
  const first = firstUnequal(steps.map((list) => list.map((step, at) => [action(step), isSeen(at) && steady(step.result)].join())));
  const alike = steps[0].slice(0, first < 0 ? undefined : first);
  const reworded = [...alike.keys()].filter((at) => alike[at].origin === "agent" && keys[0][at] !== keys[1][at]);
  const failed = reworded.find((at) => alike[at].turn === failedTurn);
  if (failed !== undefined) return failed;
  if (first < 0) return reworded.length === 1 ? reworded[0] : -1;
  // A user who replies differently, or not at all, does so because of what the agent just said.
  const isReply = steps.every((list) => !list[first] || list[first].role === "user");
  return isReply && keys[0][first - 1] !== keys[1][first - 1] ? first - 1 : first;
}

function markRepeats(steps, marks) {
  const counts = new Map();
  for (const step of steps.filter(({ kind }) => kind === "tool_call")) {
    const earlier = counts.get(stepKey(step)) ?? 0;
    marks.get(step).repeats = earlier;
    counts.set(stepKey(step), earlier + 1);
  }
}
