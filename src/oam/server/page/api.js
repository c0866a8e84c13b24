// Requests to the server, and their failures in words for a person.
let apiKey = "";

class ApiError extends Error {
  constructor({ message, code }) {
    super(message);
    this.code = code;
  }
}

// Any response, whatever its status. With a body, it is a POST.
async function reach(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  // A header takes one character for each byte.
  const keyBytes = new TextEncoder().encode(apiKey);
  if (apiKey) headers.Authorization = `Bearer ${String.fromCharCode(...keyBytes)}`;
  const method = body ? "POST" : "GET";
  try {
    return await fetch(path, { method, headers, body: JSON.stringify(body), signal });
  } catch {
    const message = `The server at ${location.host} does not answer. Is oam serve running?`;
    throw new ApiError({ message, code: "unreachable" });
  }
}

async function request(path, body, signal) {
  const response = await reach(path, body, signal);
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new ApiError(reply?.error ?? { message: `The server answered ${response.status}.` });
}

async function requestJson(path, body, signal) {
  return (await request(path, body, signal)).json();
}

// The lines of a stream, up to its closing event.
async function* streamLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (true) {
    const { done, value } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new Error("The connection to the server broke before the answer was complete.");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      yield line;
    }
  }
}

function streamEvent(line) {
  return line.startsWith("data: {") ? JSON.parse(line.slice("data: ".length)) : null;
}
