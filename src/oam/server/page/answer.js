// A step's text, formatted. The server parses the Markdown; the page makes only these elements.
const MARKDOWN_TAGS = new Set(
  "p h1 h2 h3 h4 h5 h6 blockquote hr ul ol li table thead tbody tr th td strong em s code".split(" "),
);
const FORMAT_EVERY_MS = 60;

function markdownNode(part) {
  if (typeof part === "string") return document.createTextNode(part);
  const node = element(MARKDOWN_TAGS.has(part.tag) ? part.tag : "span");
  for (const child of part.children) node.append(markdownNode(child));
  if (part.tag === "pre") return codeBlock(node.textContent, part.language);
  if (part.tag === "a") return link(node.textContent);
  if (part.number) node.value = Number(part.number);
  if (part.align) node.dataset.align = part.align;
  return node;
}

function codeBlock(code, language = "") {
  const caption = element("figcaption", "row", element("span", "", language), copyButton(() => code));
  return element("figure", "", caption, element("pre", "", code));
}

// A link leads only to the web address that it shows.
function link(address) {
  if (!/^https?:\/\/[!-~]+$/i.test(address)) return element("span", "", address);
  return Object.assign(element("a", "", address), { href: address, target: "_blank", rel: "noreferrer" });
}

class AnswerView {
  node = element("div", "answer");
  #step;
  #showsSource = false;
  #parsed = { text: "", blocks: null }; // without blocks, the text is shown plain
  #isStale = false;
  #isParsing = false;

  constructor(step) {
    this.#step = step;
  }

  showSource(showsSource) {
    this.#showsSource = showsSource;
    this.#draw();
  }

  // Text streams faster than it is parsed, so one request at a time takes all that has come.
  async update() {
    const step = this.#step;
    if (step.isJson) return this.#draw();
    const isCurrent = this.#parsed.blocks && this.#parsed.text === step.text;
    this.#isStale = step.text !== "" && !isCurrent;
    if (this.#isParsing) return;
    this.#isParsing = true;
    if (!this.#parsed.blocks) this.#draw();
    while (this.#isStale) {
      this.#isStale = false;
      const [text, start] = [step.text, performance.now()];
      const reply = await requestJson("page/markdown", { text }).catch(() => null);
      this.#parsed = { text, blocks: reply?.blocks };
      this.#draw();
      // The longer it takes, the rarer it is done: the model needs the processor.
      const pause = Math.max(FORMAT_EVERY_MS, 4 * (performance.now() - start));
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    this.#isParsing = false;
  }

  // Blocks that have not changed stay, and with them the user's selection.
  #draw() {
    const [old, fresh] = [[...this.node.childNodes], this.#blocks()];
    fresh.forEach((block, index) => {
      if (!old[index]) this.node.append(block);
      else if (!old[index].isEqualNode(block)) old[index].replaceWith(block);
    });
    for (const block of old.slice(fresh.length)) block.remove();
  }

  #blocks() {
    const { text, isJson } = this.#step;
    if (!text) return [];
    if (isJson || this.#showsSource) return [element("pre", "source", text)];
    if (!this.#parsed.blocks) return [element("p", "", text)];
    return this.#parsed.blocks.map(markdownNode);
  }
}
