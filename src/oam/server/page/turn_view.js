// Shows a turn. A view is updated in place, so that typing and selections in it are not disturbed.

class CallView {
  #call;
  #input = element("textarea", "code");
  #form = element("form", "", this.#input, element("button", "primary", "Return"));
  #result = element("pre", "result");

  constructor(call, onResult) {
    this.#call = call;
    const { name, arguments: given } = call.function;
    const request = element("pre", "request", element("strong", "", name), ` ${given}`);
    this.node = element("div", "call", request, this.#form, this.#result);
    Object.assign(this.#input, { value: call.result, rows: 1, placeholder: "What the tool returns" });
    this.#input.ariaLabel = `Result of ${name}`;
    this.#input.oninput = () => (call.result = this.#input.value);
    submitOnEnter(this.#input);
    onSubmit(this.#form, () => onResult(call));
  }

  update(isWaiting) {
    const { isAnswered, result } = this.#call;
    this.#form.hidden = isAnswered || !isWaiting;
    showText(this.#result, isAnswered ? result || "(empty)" : "");
  }
}

class StepView {
  #step;
  #onResult;
  #answer;
  #callViews = [];
  #calls = element("div");
  #figures = element("span", "figures");
  #actions;

  constructor(step, onResult) {
    this.#step = step;
    this.#onResult = onResult;
    this.#answer = new AnswerView(step);
    const source = button("Source", "quiet", () => {
      source.ariaPressed = source.ariaPressed !== "true";
      this.#answer.showSource(source.ariaPressed === "true");
    });
    Object.assign(source, { ariaPressed: false, hidden: step.isJson, title: "As the model wrote it" });
    this.#actions = element("span", "actions", copyButton(() => step.text), source);
    const footer = element("div", "row", this.#figures, this.#actions);
    this.node = element("div", "step", this.#answer.node, this.#calls, footer);
  }

  update(number, state) {
    const { text, calls, notes, isComplete } = this.#step;
    const isRunning = state === "running" && !isComplete;
    this.node.hidden = !(isRunning || isComplete || text);
    this.node.ariaBusy = isRunning;
    this.#answer.update();
    for (const call of calls.slice(this.#callViews.length)) {
      this.#callViews.push(new CallView(call, this.#onResult));
      this.#calls.append(this.#callViews.at(-1).node);
    }
    for (const view of this.#callViews) view.update(state === "waiting");
    const figures = [`Step ${number}`, ...notes].filter(Boolean).join(" · ");
    showText(this.#figures, isRunning ? `Step ${number} is running` : figures);
    this.#actions.hidden = isRunning || !text;
  }
}

class TurnView {
  #turn;
  #onResult;
  #stepViews = new Map();
  #steps = element("div");
  #problem = element("span", "problem");
  #remedies;
  #ending;

  constructor(turn, { onResult, onRetry, onEdit }) {
    this.#turn = turn;
    this.#onResult = onResult;
    this.#remedies = element("span", "actions", button("Try again", "", onRetry), button("Edit", "", onEdit));
    this.#ending = element("div", "ending row", this.#problem, this.#remedies);
    this.node = element("article", "", element("div", "user", turn.prompt), this.#steps, this.#ending);
  }

  update(isLast) {
    const { steps, state, problem } = this.#turn;
    for (const [step, view] of this.#stepViews) {
      if (steps.includes(step)) continue;
      view.node.remove();
      this.#stepViews.delete(step);
    }
    steps.forEach((step, index) => {
      if (!this.#stepViews.has(step)) {
        this.#stepViews.set(step, new StepView(step, this.#onResult));
        this.#steps.append(this.#stepViews.get(step).node);
      }
      this.#stepViews.get(step).update(index + 1, state);
    });
    const isError = isLast && Boolean(problem);
    const why = isError ? problem : `${problem ? "Not finished" : "Stopped"}. The model will not see this turn.`;
    showText(this.#problem, state === "broken" ? why : "");
    this.#problem.classList.toggle("error", isError);
    this.#ending.hidden = state !== "broken";
    this.#remedies.hidden = !isLast;
  }
}
