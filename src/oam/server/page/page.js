// Whatever comes from the model, a tool or the log reaches the page only as a text node.
const $ = (id) => document.getElementById(id);
const EXAMPLE = `[{
  "name": "get_weather",
  "description": "The weather in a city.",
  "parameters": {
    "type": "object",
    "properties": {
      "city": {"type": "string"}
    },
    "required": ["city"]
  }
}]`;

let key = "";
let history = [];
let running = null;

function add(parent, tag, className = "", text = "") {
  const node = parent.appendChild(document.createElement(tag));
  Object.assign(node, { className, textContent: text });
  $("turns").scrollTop = $("turns").scrollHeight;
  return node;
}

function report(error) {
  $("problem").hidden = !error;
  $("problem").textContent = error?.message ?? "";
}

async function request(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(path, { ...options, headers });
  if (response.status === 401) $("login").hidden = false;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

function parsed(id) {
  try {
    return $(id).value.trim() ? JSON.parse($(id).value) : null;
  } catch (error) {
    throw new Error(`The ${id} box does not hold JSON: ${error.message}`);
  }
}

function settings() {
  const [given, schema] = [parsed("tools"), parsed("schema")];
  const tools = [given?.tools ?? given ?? []].flat();
  return {
    tools: tools.map((tool) => (tool?.function ? tool : { type: "function", function: tool })),
    response_format: schema && { type: "json_schema", json_schema: { name: "answer", schema } },
  };
}

async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield JSON.parse(line.slice(6));
    }
  }
  throw new Error("The server broke off.");
}

async function step(number, body, signal) {
  const box = add($("turns"), "div", "step");
  const text = add(box, body.response_format ? "pre" : "div", "text");
  const figures = add(box, "div", "figures", `Step ${number} is running`);
  const start = performance.now();
  const seconds = () => ((performance.now() - start) / 1000).toFixed(2);
  const calls = [];
  const notes = [`Step ${number}`];
  try {
    const streamed = JSON.stringify({ ...body, stream: true, stream_options: { include_usage: true } });
    const response = await request("v1/chat/completions", { method: "POST", body: streamed, signal });
    for await (const { error, choices, usage } of chunks(response)) {
      if (error) throw new Error(error.message);
      const { delta, finish_reason: ending } = choices[0] ?? {};
      const words = delta?.content || delta?.refusal;
      if (words && !text.firstChild) notes.push(`first word ${seconds()} s`);
      if (words) add(text, "span", "", words);
      calls.push(...(delta?.tool_calls ?? []));
      if (ending === "length") notes.push("cut off at the token limit");
      if (usage) {
        const read = `${usage.prompt_tokens} tokens in (${usage.prompt_tokens_details.cached_tokens} cached)`;
        notes.push(`${seconds()} s in all`, read, `${usage.completion_tokens} out`);
      }
    }
    const warning = response.headers.get("X-OAM-Warning");
    if (warning) notes.push(warning);
  } finally {
    figures.textContent = notes.join(" · ");
  }
  return { box, message: { role: "assistant", content: text.textContent, tool_calls: calls } };
}

// The person at the page plays the tool.
function result(box, call, signal) {
  const card = add(box, "div", "call");
  add(card, "pre", "", `→ ${call.function.name} ${call.function.arguments}`);
  const form = add(card, "form");
  const input = Object.assign(add(form, "input"), { placeholder: "What the tool returns" });
  add(form, "button", "", "Return");
  box.querySelector("input").focus();
  return new Promise((resolve, reject) => {
    signal.addEventListener("abort", () => reject(signal.reason));
    form.onsubmit = (event) => {
      event.preventDefault();
      form.remove();
      add(card, "pre", "", `← ${input.value}`);
      box.querySelector("input")?.focus();
      resolve({ role: "tool", tool_call_id: call.id, content: input.value });
    };
  });
}

async function turn(prompt, fixed, signal) {
  const system = { role: "system", content: $("instructions").value };
  const messages = [...history, { role: "user", content: prompt }];
  add($("turns"), "div", "user text", prompt);
  for (let number = 1, choice = $("choice").value; ; number++, choice = "auto") {
    const body = { ...fixed, messages: [system, ...messages], tool_choice: choice };
    const { box, message } = await step(number, body, signal);
    messages.push(message);
    if (!message.tool_calls.length) return messages;
    messages.push(...(await Promise.all(message.tool_calls.map((call) => result(box, call, signal)))));
  }
}

function setRunning(controller) {
  running = controller;
  $("stop").hidden = !running;
  $("send").hidden = $("clear").hidden = Boolean(running);
}

$("ask").onsubmit = async (event) => {
  event.preventDefault();
  const prompt = $("prompt").value;
  if (running || !prompt.trim()) return;
  report(null);
  try {
    const fixed = settings();
    $("prompt").value = "";
    setRunning(new AbortController());
    history = await turn(prompt, fixed, running.signal);
  } catch (error) {
    if (!running) return report(error);
    for (const form of $("turns").querySelectorAll("form")) form.remove();
    const why = running.signal.aborted ? "Stopped." : error.message;
    add($("turns"), "div", "error text", `${why} (This turn is not kept.)`);
    $("prompt").value ||= prompt;
  } finally {
    setRunning(null);
    $("prompt").focus();
  }
};

async function showLog() {
  const { data } = await (await request("v1/logs?limit=200")).json();
  $("log").replaceChildren(data.length ? "" : "There have been no requests yet.");
  for (const entry of data.reverse()) {
    const row = add($("log"), "details");
    const title = `${entry.timestamp}  ${entry.status}  ${entry.path}  ${entry.duration_ms} ms`;
    add(row, "summary", entry.status < 400 ? "" : "error", title);
    for (const text of [entry.error, entry.events.join("\n"), entry.request_body, entry.response_body]) {
      if (text) add(row, "pre", "", text);
    }
  }
}

function show(view) {
  for (const name of ["chat", "log"]) {
    $(name).hidden = name !== view;
    $(`show-${name}`).ariaPressed = name === view;
  }
}

async function connect() {
  await request("v1/models");
  const health = await (await request("health")).json();
  $("model").textContent = `${health.variant} · ${health.context_window} tokens`;
  $("show-log").hidden = !health.debug;
  $("login").hidden = true;
  report(null);
}

$("prompt").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("ask").requestSubmit();
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  key = $("key").value.trim();
  connect().catch(report);
};
$("stop").onclick = () => running?.abort();
$("clear").onclick = () => {
  history = [];
  $("turns").replaceChildren();
};
$("example").onclick = () => ($("tools").value = EXAMPLE);
$("show-chat").onclick = () => show("chat");
$("show-log").onclick = () => showLog().then(() => show("log"), report);
connect().catch((error) => $("login").hidden && report(error));
