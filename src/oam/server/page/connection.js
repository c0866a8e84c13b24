// Keeps the header and the banners true to the server, and asks for its key.
const CHECK_EVERY_MS = 3000;
let latestCheck = 0;

async function serverState() {
  try {
    const signal = AbortSignal.timeout(10_000);
    await request("v1/models", undefined, signal); // unlike the health, it always needs the key
    const health = await (await reach("health", undefined, signal)).json();
    if (health.model_available) return { health };
    const problem = `The model ${health.variant} is not available. oam serve said why when it started.`;
    return { health, problem };
  } catch (error) {
    return error.code === "invalid_api_key" ? { isLocked: true } : { problem: error.message };
  }
}

function modelLabel(health) {
  if (!health) return "Not connected";
  if (!health.model_available) return `${health.variant} · unavailable`;
  return `${health.variant} · ${health.context_window.toLocaleString("en")} tokens`;
}

const needsKey = () => !$("login").hidden;

async function checkServer() {
  const check = ++latestCheck;
  const { health, problem = "", isLocked = false } = await serverState();
  if (check !== latestCheck) return;
  showText($("model"), modelLabel(health));
  $("model").title = $("model").textContent;
  $("model").classList.toggle("ready", Boolean(health?.model_available));
  showText($("server-problem"), problem);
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
$("key").oninput = () => showText($("key-problem"), "");
onSubmit($("login"), () => {
  apiKey = $("key").value.trim();
  $("key").select();
  checkServer();
});
