// Calls one `javascript` check. The request is JSON on stdin. The outcome goes to the file that it names,
// as the check may print anything.
const fs = require('fs');
const { createRequire } = require('module');
const { pathToFileURL } = require('url');
const vm = require('vm');

const AsyncFunction = (async () => {}).constructor;
const request = JSON.parse(fs.readFileSync(0, 'utf8'));
// Set when the check reads what is not known here. It then has no verdict, even if it catches the error.
let unknown;

function withOnly(name, known) {
  const get = (target, key) => {
    if (typeof key === 'symbol' || key in target || key === 'toJSON') return target[key];
    unknown = `read \`${name}.${key}\`, which is not known here. There are: ${Object.keys(known).join(', ')}.`;
    throw new Error(unknown);
  };
  return new Proxy(known, { get });
}

// An expression, statements that end in one, or a function's body.
function compiled(code) {
  const parses = (source) => {
    try { return Boolean(new vm.Script(source)); } catch { return false; }
  };
  const script = [`(${code.trim().replace(/;+$/, '')}\n)`, code].find(parses);
  const body = script ? `return eval(${JSON.stringify(script)})` : code;
  const run = new AsyncFunction('output', 'context', 'require', body);
  return (output, context) => run(output, context, createRequire(`${process.cwd()}/`));
}

async function loaded({ file, name }) {
  const module = await import(pathToFileURL(file));
  const found = name ? module[name] ?? module.default?.[name] : module.default;
  if (typeof found !== 'function') throw new Error(`it exports no function \`${name || 'default'}\``);
  return found;
}

// Each provider has its own shape for calls, and some give a lone call with no list around it.
function asOutput(calls) {
  const list = calls.map(({ name, args }) => {
    const call = { name, arguments: JSON.stringify(args) };
    const others = { function_call: call, functionCall: { name, args }, args, input: args };
    return { type: 'function', function: call, ...call, ...others };
  });
  return Object.assign([...list], list[0], { tool_calls: list, toolCall: { functionCalls: list } });
}

function verdict(result) {
  if (typeof result === 'boolean') return result;
  if (Number.isFinite(result)) return request.threshold === null ? result > 0 : result >= request.threshold;
  return typeof result?.pass === 'boolean' ? result.pass : null;
}

async function outcome() {
  let steps, result;
  try {
    steps = [...request.transform.map(compiled), request.file ? await loaded(request) : compiled(request.code)];
  } catch (error) {
    return [null, `cannot be loaded: ${error}`];
  }
  const { prompt, vars, config, toolCalls } = request;
  const known = { prompt, vars, config, test: withOnly('context.test', { vars }) };
  const context = withOnly('context', toolCalls ? { ...known, toolCalls } : known);
  try {
    result = request.output ?? asOutput(toolCalls);
    for (const step of steps) result = await step(result, context);
  } catch (error) {
    // A misspelt name, or a missing package or file, says nothing about the answer.
    const isBroken = error instanceof ReferenceError || /MODULE_NOT_FOUND|ENOENT/.test(error?.code);
    return [isBroken ? null : false, `threw ${error}`];
  }
  const passed = verdict(result);
  const said = `returned ${passed === null ? JSON.stringify(result)?.slice(0, 200) : result.pass ?? result}`;
  if (passed !== null) return [passed !== request.negated, `${said}.\n${result.reason ?? ''}`];
  // `output.match(…) && …` gives null where it means false.
  if (!result) return [false, `${said}.`];
  return [null, `${said}, which is no verdict. Return a boolean, a score or \`{pass, reason}\`.`];
}

outcome().then((found) => {
  fs.writeFileSync(request.outcome, JSON.stringify(unknown ? [null, unknown] : found));
  process.exit(0);
});
