// The picture of the program, on which matches are pointed at and ops selected, and its map.

class ProgramStage extends Stage {
  constructor({ ownsWheel, point, apply, select }) {
    super({ ownsWheel });
    Object.assign(this, { apply, select, selected: new Set(), matchAt: new Map(), pointed: [] });
    this.element.classList.add("program");
    this.sides.element.addEventListener("pointermove", (event) => {
      const match = !event.buttons && !this.isSelecting(event) && this.matchOf(event.target);
      if (match) point(match);
    });
    for (const name of ["click", "keydown"])
      this.element.addEventListener(name, (event) => (this.event = event), true);
  }

  showFrame(frame, theme, before) {
    const matches = frame.rules.flatMap((rule) => rule.matches).sort((a, b) => b.at - a.at);
    this.matchAt = new Map(matches.flatMap((match) => match.ops.map((op) => [op, match])));
    const stays = before?.window.start === frame.window.start;
    const isNew = before?.version !== frame.version;
    if (isNew) this.selected.clear();
    if (isNew || !stays) this.pointed = frame.page.focus;
    if (frame.page.svg === this.page?.svg && theme === this.theme) this.mark();
    else this.show(frame.page, theme, stays ? this.place() : null);
    if (isNew) this.reveal();
    setChildren(
      this.legend,
      html("span", { class: "soft" }, "Click applies, Shift-click selects."),
    );
  }

  // Only ops can be clicked.
  bind(graphs, panels) {
    const clickable = ({ op }) => ({ nodes: op ? [op] : [] });
    super.bind(
      graphs,
      panels.map((panel) => ({ ...panel, boxes: panel.boxes.map(clickable) })),
    );
  }

  isSelecting(event) {
    return event?.shiftKey || this.selected.size > 0;
  }

  matchOf(element) {
    return this.matchAt.get(element.closest(".box.op")?.dataset.node);
  }

  ops() {
    return [...this.targets.keys()].filter((element) => element.matches(".box.op"));
  }

  activate(clicked) {
    const op = clicked.closest(".box.op")?.dataset.node;
    const match = !this.isSelecting(this.event) && this.matchOf(clicked);
    if (match) return this.apply(match);
    if (op === undefined) return;
    if (!this.selected.delete(op)) this.selected.add(op);
    this.pointAt([]);
    this.select([...this.selected]);
  }

  clearSelection() {
    this.selected.clear();
    this.mark();
  }

  mark() {
    for (const element of this.ops()) {
      element.classList.toggle("found", this.pointed.includes(element.dataset.node));
      element.classList.toggle("selected", this.selected.has(element.dataset.node));
    }
  }

  pointAt(ops) {
    this.pointed = ops;
    this.mark();
  }

  // Brings the ops that are pointed at into view. False if they are not in this part of the program.
  reveal() {
    const found = this.ops().filter((element) => element.matches(".found"));
    for (const element of [...found.slice(-1), ...found.slice(0, 1)])
      this.sides.cameraOf(element).reveal(element);
    return found.length > 0;
  }
}

// The whole program as a line, with a tick for each match.
class ProgramMap {
  constructor(go) {
    const page = (by) => () =>
      go(this.window.start + by * Math.ceil(0.75 * (this.window.end - this.window.start)));
    this.ticks = html("canvas", { width: 400, height: 1 });
    this.slider = html("input", {
      type: "range",
      min: 0,
      "aria-label": "Place in the program",
      onchange: () => go(this.slider.valueAsNumber),
    });
    this.element = html(
      "div",
      { class: "transport" },
      tool("previous", "Earlier ops", page(-1)),
      html("div", { class: "track" }, this.ticks, this.slider),
      tool("next", "Later ops", page(1)),
    );
  }

  show({ window, rules }) {
    const last = window.total - (window.end - window.start);
    this.window = window;
    this.element.hidden = !last;
    Object.assign(this.slider, { max: last, value: window.start });
    const pen = this.ticks.getContext("2d");
    pen.clearRect(0, 0, this.ticks.width, 1);
    for (const { color, matches } of rules) {
      pen.fillStyle = color;
      for (const { at } of matches)
        pen.fillRect(Math.floor((at / window.total) * this.ticks.width), 0, 3, 1);
    }
  }
}
