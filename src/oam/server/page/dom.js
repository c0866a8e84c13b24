// Helpers for the document. Whatever comes from the model, a tool or the log becomes a text node.
const $ = (id) => document.getElementById(id);

function element(tag, className = "", ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of children) node.append(child);
  return node;
}

function button(label, className, onclick) {
  return Object.assign(element("button", className, label), { type: "button", onclick });
}

// Empty where browsers withhold the clipboard: on plain HTTP from another machine.
function copyButton(getText) {
  if (!navigator.clipboard) return "";
  const copy = button("Copy", "quiet", async () => {
    const outcome = navigator.clipboard.writeText(getText());
    copy.textContent = await outcome.then(() => "Copied", () => "Not copied");
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  });
  return copy;
}

// Shows `text` in the node, or hides the node if there is none.
function showText(node, text) {
  node.hidden = !text;
  if (node.textContent !== text) node.textContent = text;
}

// As typing would, so that the field's listeners hear of it.
function fill(field, text) {
  field.value = text;
  field.dispatchEvent(new Event("input"));
}

function isTyping() {
  const field = document.activeElement;
  return field.matches("textarea, input") && field.value !== "";
}

// Enter submits the field's form, and Shift+Enter breaks the line.
function submitOnEnter(field) {
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat && field.value.trim()) field.form.requestSubmit();
  });
}

function onSubmit(form, act) {
  form.onsubmit = (event) => {
    event.preventDefault();
    act();
  };
}
