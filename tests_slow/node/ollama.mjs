import { Ollama } from "ollama";

const [host, content] = process.argv.slice(2);
const ollama = new Ollama({ host });
const parameters = { type: "object", properties: { city: { type: "string" } }, required: ["city"] };
const description = "Current weather for a city.";
const tools = [{ type: "function", function: { name: "get_weather", description, parameters } }];

const messages = [{ role: "user", content }];
const cities = [];
for (let step = 0; step < 4 && messages.at(-1).role !== "assistant"; step++) {
  const message = { role: "assistant", content: "", tool_calls: [] };
  for await (const part of await ollama.chat({ model: "system", messages, tools, stream: true })) {
    message.content += part.message.content;
    message.tool_calls.push(...(part.message.tool_calls ?? []));
  }
  messages.push(message);
  for (const call of message.tool_calls) {
    cities.push(call.function.arguments.city);
    messages.push({ role: "tool", tool_name: call.function.name, content: "sleet, 3 degrees" });
  }
}
const { embeddings } = await ollama.embed({ model: "all-minilm", input: ["tea"] });
const names = (await ollama.list()).models.map((model) => model.name);
console.log(JSON.stringify({ text: messages.at(-1).content, cities, width: embeddings[0].length, names }));
