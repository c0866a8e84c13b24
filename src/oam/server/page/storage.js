// What outlives a reload. It is the tab's own, so two tabs never overwrite each other.
const unsavedNames = new Set();

function load(name, otherwise) {
  try {
    return JSON.parse(sessionStorage.getItem(`oam.${name}`)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

function save(name, value) {
  try {
    sessionStorage.setItem(`oam.${name}`, JSON.stringify(value));
    unsavedNames.delete(name);
  } catch {
    unsavedNames.add(name);
  }
  const problem = "The browser's storage is full or switched off, so a reload would lose changes.";
  showText($("storage-problem"), unsavedNames.size ? problem : "");
}

function keepField(field) {
  field.value = load(field.id, field.value);
  field.addEventListener("input", () => save(field.id, field.value));
}
