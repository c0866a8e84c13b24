// The instructions, tools and schema: their panel, and their part of a request.
const EXAMPLE_TOOL = {
  name: "get_weather",
  description: "The weather in a city.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
};
const narrowScreen = matchMedia("(max-width: 760px)");
let toolsBeforeExample = "";

// A double would round an integer such as a 64-bit id.
function keepingDigits(key, value, context) {
  const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isRounded ? JSON.rawJSON(context.source) : value;
}

// `text` is valid JSON. Of two values for one key, JSON.parse keeps only the last.
function refuseRepeatedKeys(text) {
  const openObjects = [];
  for (const [token, string, colon] of text.matchAll(/("(?:[^"\\]|\\.)*")(\s*:)?|[{}]/g)) {
    if (token === "{") openObjects.push(new Set());
    if (token === "}") openObjects.pop();
    if (!colon) continue;
    const [keys, key] = [openObjects.at(-1), JSON.parse(string)];
    if (keys.has(key)) throw new SyntaxError(`the key ${string} stands twice in one object`);
    keys.add(key);
  }
}

// Undefined if the box is empty.
function jsonIn(id) {
  const text = $(id).value;
  if (!text.trim()) return undefined;
  const value = JSON.parse(text, keepingDigits);
  refuseRepeatedKeys(text);
  return value;
}

// Says under the box what is wrong with it.
function checkBox(id) {
  try {
    jsonIn(id);
    showText($(`${id}-problem`), "");
    return true;
  } catch (error) {
    showText($(`${id}-problem`), `The ${id} box does not hold JSON: ${error.message}`);
    return false;
  }
}

// Leads the user to the first box that is wrong.
function checkBoxes(ids = ["tools", "schema"]) {
  const [wrong] = ids.filter((id) => !checkBox(id));
  if (!wrong) return true;
  showSettings(true);
  $(wrong).focus();
  return false;
}

// The box may hold one tool, a list, or a tools file.
function listedTools() {
  const given = jsonIn("tools");
  return [given?.tools ?? given ?? []].flat();
}

function wrappedTool(tool) {
  if (tool === null || typeof tool !== "object" || tool.function) return tool;
  const { type = "function", ...definition } = tool;
  return { type, function: definition };
}

function currentSettings() {
  return {
    model: chosenModel,
    instructions: $("instructions").value,
    tools: listedTools().map(wrappedTool),
    firstChoice: $("choice").value,
    schema: jsonIn("schema"),
  };
}

// Returns whether the box now has the example.
function addExampleTool() {
  if (!checkBoxes(["tools"])) return false;
  const tools = listedTools();
  if (tools.some((tool) => wrappedTool(tool)?.function?.name === EXAMPLE_TOOL.name)) return true;
  toolsBeforeExample = $("tools").value;
  fill($("tools"), JSON.stringify([...tools, EXAMPLE_TOOL], null, 2));
  $("undo-example").hidden = false;
  return true;
}

function showSettings(isOpen) {
  $("settings").hidden = !isOpen;
  $("show-settings").ariaExpanded = isOpen;
}

// Settings bear on the chat while they are folded away, too.
function markSettingsInUse() {
  const isInUse = ["instructions", "tools", "schema"].some((id) => $(id).value.trim());
  $("show-settings").classList.toggle("in-use", isInUse);
}

// On a narrow screen the panel covers the chat, so there it starts folded.
function resetSettingsPanel() {
  showSettings(!narrowScreen.matches && load("settingsOpen", true));
}

for (const id of ["instructions", "tools", "choice", "schema"]) {
  keepField($(id));
  $(id).addEventListener("input", markSettingsInUse);
}
for (const id of ["tools", "schema"]) {
  $(id).addEventListener("input", () => showText($(`${id}-problem`), ""));
}
$("tools").addEventListener("input", () => ($("undo-example").hidden = true));
$("example").onclick = addExampleTool;
$("undo-example").onclick = () => fill($("tools"), toolsBeforeExample);
$("close-settings").onclick = () => showSettings(false);
$("show-settings").onclick = () => {
  showSettings($("settings").hidden);
  if (!narrowScreen.matches) save("settingsOpen", !$("settings").hidden);
};
narrowScreen.onchange = resetSettingsPanel;
resetSettingsPanel();
markSettingsInUse();
