// Keeps the header and the banners true to the server, and asks for its key.
const CHECK_EVERY_MS = 3000;
let latestCheck = 0;

async function serverState() {
  try {
    const signal = AbortSignal.timeout(10_000);
    // Unlike the health, this always needs the key.
    const { data: models } = await requestJson("v1/models", undefined, signal);
    const health = await (await reach("health", undefined, signal)).json();
    if (isAvailable(health)) return { health, models };
    const problem = `The model ${health.variant} is not available. oam serve said why when it started.`;
    return { health, models, problem };
  } catch (error) {
    return error.code === "invalid_api_key" ? { isLocked: true } : { problem: error.message };
  }
}

const isAvailable = (health) => health.model_available || chosenModel !== DEFAULT_MODEL;

function modelLabel(health, models) {
  if (!health) return "Not connected";
  const name = chosenModel === DEFAULT_MODEL ? health.variant : chosenModel;
  const entry = models.find(({ id }) => id === chosenModel);
  if (!entry || !isAvailable(health)) return `${name} · unavailable`;
  return entry.context_window ? `${name} · ${entry.context_window.toLocaleString("en")} tokens` : name;
}

const needsKey = () => !$("login").hidden;

async function checkServer() {
  const check = ++latestCheck;
  const { health, models, problem = "", isLocked = false } = await serverState();
  if (check !== latestCheck) return;
  showText($("model"), modelLabel(health, models));
  $("model").title = $("model").textContent;
  $("model").classList.toggle("ready", Boolean(health && isAvailable(health)));
  showText($("server-problem"), problem);
  if (health) showModels(models, health.variant);
  if (health) $("show-log").hidden = !health.debug;
  if (health || isLocked) showLogin(isLocked);
}

function showLogin(isLocked) {
  const wasLocked = needsKey();
  const hadFocus = $("login").contains(document.activeElement);
  $("login").hidden = !isLocked;
  if (isLocked && apiKey) {
    apiKey = "";
    showText($("key-problem"), "The server does not accept that key.");
  }
  if (isLocked && !wasLocked && !isTyping()) $("key").focus();
  if (wasLocked && !isLocked) {
    fill($("key"), "");
    if (hadFocus) $("prompt").focus();
    document.dispatchEvent(new Event("unlocked"));
  }
}

async function watchServer() {
  if (!document.hidden) await checkServer();
  setTimeout(watchServer, CHECK_EVERY_MS);
}

document.addEventListener("visibilitychange", () => document.hidden || checkServer());
$("chosen-model").onchange = () => {
  chooseModel();
  checkServer();
};
$("key").oninput = () => showText($("key-problem"), "");
onSubmit($("login"), () => {
  apiKey = $("key").value.trim();
  $("key").select();
  checkServer();
});
