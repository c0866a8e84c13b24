// The conversation, and what the user does to it. Only the user's own action moves the focus.
let { turns, clearedTurns } = load("chat", { turns: [], clearedTurns: [] });
let turnViews = [];
let runningStep = null; // its AbortController

const lastTurn = () => turns.at(-1);
const isBusy = () => ["running", "waiting"].includes(lastTurn()?.state);
const saveChat = () => save("chat", { turns, clearedTurns });

function showChat() {
  for (const view of turnViews.splice(turns.length)) view.node.remove();
  for (const turn of turns.slice(turnViews.length)) {
    turnViews.push(new TurnView(turn, { onResult: returnResult, onRetry: retry, onEdit: edit }));
    $("turns").append(turnViews.at(-1).node);
  }
  turnViews.forEach((view, index) => view.update(index === turns.length - 1));
  $("welcome").hidden = turns.length > 0;
  $("undo-new-chat").hidden = !clearedTurns.length;
  // Both keep their places, so that a late or double click on one cannot land on anything else.
  $("stop").ariaDisabled = !isBusy();
  $("send").ariaDisabled = isBusy();
  const isWaiting = lastTurn()?.state === "waiting";
  showText($("hint"), isWaiting ? "You play the tool: type its result above, or press Stop." : "");
  saveChat();
}

// In words that stay true once the server is back.
function explained(error) {
  if (error.code === "unreachable") return "Not sent: the server did not answer.";
  if (error.code === "invalid_api_key") return "Not sent: the server asked for its key.";
  if (error.code === "context_length_exceeded") return `${error.message}\nNew chat starts afresh.`;
  return error.message;
}

async function runStep() {
  const [turn, settings] = [lastTurn(), currentSettings()];
  const step = addStep(turn, settings);
  Object.assign(turn, { state: "running", problem: "" });
  runningStep = new AbortController();
  const { signal } = runningStep;
  showChat();
  scrollToLatest();
  const view = turnViews.at(-1);
  checkServer();
  try {
    await streamStep(step, stepRequest(turns, settings), signal, () => view.update(true));
    if (signal.aborted) return;
    turn.state = step.calls.length ? "waiting" : "done";
  } catch (error) {
    if (signal.aborted) return;
    Object.assign(turn, { state: "broken", problem: explained(error) });
    checkServer();
  }
  showChat();
}

// If something must be put right first, leads the user there.
function isReadyToSend() {
  if (!needsKey()) return checkBoxes();
  $("key").focus();
  return false;
}

function focusNextField() {
  ($("turns").querySelector("form:not([hidden]) textarea") ?? $("prompt")).focus();
}

function send() {
  const prompt = $("prompt").value;
  if (!prompt.trim()) return;
  if (isBusy()) {
    const first = lastTurn().state === "running" ? "wait for the answer" : "type the tool's result above";
    showText($("hint"), `Not sent yet: ${first}, or press Stop.`);
    return scrollToLatest();
  }
  if (!isReadyToSend()) return;
  fill($("prompt"), "");
  clearedTurns = [];
  turns.push(newTurn(prompt));
  runStep();
}

function carryOn() {
  if (unansweredCalls(lastTurn()).length) {
    lastTurn().state = "waiting";
    showChat();
  } else {
    runStep();
  }
  focusNextField();
}

function returnResult(call) {
  if (!isReadyToSend()) return;
  call.isAnswered = true;
  carryOn();
}

function retry() {
  if (isReadyToSend()) carryOn();
}

// Takes the broken turn's message back into the box, before any draft there.
function edit() {
  const { prompt } = turns.pop();
  fill($("prompt"), [prompt, $("prompt").value].filter(Boolean).join("\n\n"));
  showChat();
  $("prompt").focus();
}

function stop() {
  if (!isBusy()) return;
  runningStep?.abort();
  lastTurn().state = "broken";
  showChat();
  $("prompt").focus();
}

function newChat() {
  stop();
  if (turns.length) [turns, clearedTurns] = [[], turns];
  showChat();
  scrollToLatest();
  $("prompt").focus();
}

$("undo-new-chat").onclick = () => {
  [turns, clearedTurns] = [clearedTurns, []];
  showChat();
  focusNextField();
};
$("try-tool").onclick = () => {
  if (!addExampleTool()) return;
  if (!$("prompt").value) fill($("prompt"), "What is the weather in Oslo?");
  $("prompt").focus();
};
$("stop").onclick = stop;
for (const id of ["stop", "send"]) {
  $(id).onmousedown = (event) => event.preventDefault(); // the focus stays in the box
}
onSubmit($("ask"), send);
submitOnEnter($("prompt"));
keepField($("prompt"));
addEventListener("pagehide", saveChat);
document.addEventListener("unlocked", showChat); // formatting needs the key too

if (lastTurn()?.state === "running") {
  Object.assign(lastTurn(), { state: "broken", problem: "The page was left before the answer was complete." });
}
showChat();
