// The choice among the server's models.
const DEFAULT_MODEL = "system";
let chosenModel = load("model", DEFAULT_MODEL);

// `entries` are those of /v1/models. A chosen model that has gone stays, so that none is swapped in unseen.
function showModels(entries, defaultName) {
  const others = entries.filter((entry) => entry.type === "chat" && !entry.parent);
  const ids = [...new Set([DEFAULT_MODEL, ...others.map((entry) => entry.id), chosenModel])];
  const options = ids.map((id) => new Option(id === DEFAULT_MODEL ? defaultName : id, id));
  const box = $("chosen-model");
  const texts = (list) => JSON.stringify([...list].map((option) => option.text));
  if (texts(box.options) !== texts(options)) box.replaceChildren(...options); // that closes an open list
  box.value = chosenModel;
  box.parentElement.hidden = ids.length === 1;
}

function chooseModel() {
  chosenModel = $("chosen-model").value;
  save("model", chosenModel);
}
