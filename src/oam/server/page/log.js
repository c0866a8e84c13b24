// The request log of a server that runs with --debug.

// The log keeps only the start of a long body, which is then no longer JSON.
function parsedOrNull(parse, text) {
  try {
    return parse(text);
  } catch {
    return null;
  }
}

const callLine = (call) => `\n→ ${call.name} ${call.arguments}\n`;

// The words and calls in one chunk of a Chat Completions stream, or in one event of a Responses stream.
function wordsOfEvent(event) {
  if (["response.output_text.delta", "response.refusal.delta"].includes(event.type)) return event.delta;
  const isCall = event.type === "response.output_item.done" && event.item.type === "function_call";
  if (isCall) return callLine(event.item);
  const { content, refusal, tool_calls: calls = [] } = event.choices?.[0]?.delta ?? {};
  return (content ?? refusal ?? "") + calls.map((call) => callLine(call.function)).join("");
}

function streamedReply(body) {
  const events = body.split("\n").map((line) => parsedOrNull(streamEvent, line)).filter(Boolean);
  const replies = new Map(); // by choice
  for (const event of events) {
    const index = event.choices?.[0]?.index ?? 0;
    replies.set(index, (replies.get(index) ?? "") + wordsOfEvent(event));
  }
  const text = [...replies.values()].map((reply) => reply.trim()).join("\n\n");
  const hasEnd = events.some((event) => event.choices?.[0]?.finish_reason || event.response?.usage);
  return hasEnd ? text : `${text}… [the log has only the start of this reply]`;
}

function indented(body) {
  const value = parsedOrNull((text) => JSON.parse(text, keepingDigits), body);
  return value ? JSON.stringify(value, null, 2) : body;
}

function logRow(entry) {
  const cells = [
    element("span", "", new Date(entry.timestamp).toLocaleTimeString()),
    element("span", entry.status < 400 ? "" : "error", entry.status),
    element("span", "path", entry.path.replace(/\/stream$/, "")),
    element("span", "", `${entry.duration_ms} ms`),
  ];
  const row = element("details", "", element("summary", "", ...cells));
  const { request_body: asked = "", response_body: answered = "" } = entry;
  const parts = {
    Error: entry.error,
    Reply: entry.stream ? streamedReply(answered) : indented(answered),
    Events: entry.events.join("\n"),
    Request: indented(asked),
  };
  for (const [title, text] of Object.entries(parts)) {
    if (text) row.append(element("h3", "", title), element("pre", title.toLowerCase(), text));
  }
  return row;
}

async function refreshLog() {
  try {
    const { data } = await requestJson("v1/logs?limit=200");
    // A stream has two entries, and the closing one has all that the first has.
    const entries = data.filter((entry) => !entry.stream || entry.path.endsWith("/stream"));
    const rows = entries.reverse().map(logRow);
    $("requests").replaceChildren(...(rows.length ? rows : ["There have been no requests yet."]));
  } catch (error) {
    $("requests").replaceChildren(element("p", "error", error.message));
  }
}

$("refresh-log").onclick = refreshLog;
