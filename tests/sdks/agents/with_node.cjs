const { readFileSync } = require("node:fs");
const { OpenAI } = require("openai");

const tools = ["look_up", "refund"].map((name) => ({
  type: "function",
  function: { name, parameters: { type: "object" }, parse: JSON.parse, function: ({ order }) => `${order} is shipped` },
}));
const messages = [
  { role: "system", content: readFileSync("prompts/system.md", "utf8") },
  { role: "user", content: readFileSync(0, "utf8") },
];
new OpenAI().chat.completions
  .runTools({ model: "gpt-4o-mini", messages, tools, stream: process.argv.includes("stream") })
  .finalContent()
  .then(console.log);
