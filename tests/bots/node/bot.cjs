// A command bot on the official OpenAI package. NODE_PATH finds the package for require().
const readline = require("node:readline");
const OpenAI = require("openai");

const client = new OpenAI();
const tools = [{ type: "function", function: { name: "order", parameters: { type: "object" } } }];

async function reply(message, session) {
  const messages = [...session.history, { role: "user", content: message }];
  const tool_calls = [];
  for (;;) {
    const completion = await client.chat.completions.create({ model: "gpt-4.1", messages, tools });
    const said = completion.choices[0].message;
    if (!said.tool_calls) return { text: said.content, tool_calls };
    messages.push(said);
    for (const call of said.tool_calls) {
      tool_calls.push(call);
      messages.push({ role: "tool", tool_call_id: call.id, content: "shipped" });
    }
  }
}

readline.createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, message, session } = JSON.parse(line);
  const answer = await reply(message, session).catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify({ id, ...answer }));
});
