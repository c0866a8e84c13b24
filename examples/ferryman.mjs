// A character over `oam stdio`: node examples/ferryman.mjs "What does a crossing cost?"
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const bridge = spawn(process.env.OAM ?? "oam", ["stdio"], { stdio: ["pipe", "pipe", "inherit"] });
const write = (members) => bridge.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...members })}\n`);

// Requests may be sent without waiting: the bridge takes them in order.
write({
  id: "create",
  method: "npc/create",
  params: {
    npc: "odo",
    persona: { name: "Odo", role: "a ferryman" },
    tools: [{ name: "get_fare", description: "What a crossing costs." }],
    options: { groundingTool: "get_fare" },
  },
});
write({
  id: "talk",
  method: "npc/talk",
  params: { npc: "odo", line: process.argv[2] ?? "What does a crossing cost?", stream: true },
});

for await (const text of createInterface({ input: bridge.stdout })) {
  const { id, method, params, result, error } = JSON.parse(text);
  if (error) {
    console.error(error.message);
    process.exitCode = 1;
    bridge.stdin.end();
  } else if (method === "tool/call") {
    write({ id, result: { output: "3 copper coins" } });
  } else if (params?.event?.type === "lineDelta") {
    process.stdout.write(params.event.delta);
  } else if (id === "talk") {
    console.log(`\n(${result.emotion})`);
    bridge.stdin.end();
  }
}
