// A turn, as plain data that can be stored, and the request for its next step.
//
// turn: {prompt, steps, state, problem}; state is running, waiting (for results), done or broken
// step: {text, isJson, calls, notes, isComplete}
// call: {id, function, result, isAnswered}; the person at the page plays the tool

function newTurn(prompt) {
  return { prompt, steps: [], state: "running", problem: "" };
}

// After a broken turn, it takes the place of the step that broke.
function addStep(turn, settings) {
  const step = { text: "", isJson: settings.schema !== undefined, calls: [], notes: [], isComplete: false };
  turn.steps = [...turn.steps.filter((earlier) => earlier.isComplete), step];
  return step;
}

function unansweredCalls(turn) {
  const step = turn.steps.at(-1);
  return step?.isComplete ? step.calls.filter((call) => !call.isAnswered) : [];
}

function turnMessages(turn) {
  const messages = [{ role: "user", content: turn.prompt }];
  for (const { text, calls } of turn.steps.filter((step) => step.isComplete)) {
    const made = calls.map((call) => ({ id: call.id, type: "function", function: call.function }));
    messages.push({ role: "assistant", content: text, tool_calls: made });
    for (const call of calls) messages.push({ role: "tool", tool_call_id: call.id, content: call.result });
  }
  return messages;
}

// For the last step of the last turn. The model never reads earlier turns that broke.
function stepRequest(turns, { model, instructions, tools, firstChoice, schema }) {
  const read = turns.filter((turn) => turn.state !== "broken");
  const body = {
    model,
    messages: [{ role: "system", content: instructions }, ...read.flatMap(turnMessages)],
    tools,
    tool_choice: turns.at(-1).steps.length === 1 ? firstChoice : "auto",
    stream: true,
    stream_options: { include_usage: true },
  };
  if (schema !== undefined) {
    body.response_format = { type: "json_schema", json_schema: { name: "answer", schema } };
  }
  return body;
}

function warningOf(response) {
  const encoded = response.headers.get("X-OAM-Warning") ?? "";
  try {
    return decodeURIComponent(encoded);
  } catch {
    return encoded; // cut inside a character
  }
}

async function streamStep(step, body, signal, onText) {
  const start = performance.now();
  const seconds = () => ((performance.now() - start) / 1000).toFixed(2);
  const response = await request("v1/chat/completions", body, signal);
  const calls = []; // a long one comes in parts, and is no call until the stream has ended well
  for await (const line of streamLines(response)) {
    const isGuardsNote = line.startsWith(": ") && line !== ": keep-alive";
    if (isGuardsNote) step.notes.push(line.slice(2));
    const { error, choices, usage } = streamEvent(line) ?? {};
    if (error) throw new ApiError(error);
    const { delta, finish_reason: ending } = choices?.[0] ?? {};
    const words = delta?.content || delta?.refusal;
    if (words) {
      if (!step.text) step.notes.push(`first word ${seconds()} s`);
      step.text += words;
      onText();
    }
    for (const part of delta?.tool_calls ?? []) {
      if (calls[part.index]) calls[part.index].function.arguments += part.function.arguments;
      else calls[part.index] = { id: part.id, function: part.function, result: "", isAnswered: false };
    }
    if (ending === "length") step.notes.push("cut off at the token limit");
    if (usage) {
      const read = `${usage.prompt_tokens} tokens in (${usage.prompt_tokens_details.cached_tokens} cached)`;
      step.notes.push(`${seconds()} s in all`, read, `${usage.completion_tokens} out`);
    }
  }
  step.calls = calls;
  if (!step.text && !step.calls.length) step.notes.push("the answer is empty");
  step.notes.push(warningOf(response));
  step.isComplete = true;
}
