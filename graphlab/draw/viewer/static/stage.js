// The picture of one page, with its heading and the tools that act on it.

const MOTION_PAUSE = 350;
const MOTION_TIME = 750;

// What a search finds a box by.
const wordsOf = (page, { words = "", nodes = [] }) =>
  [words, ...nodes.map((at) => page.nodes[at].words)].join("\n");

class Stage {
  constructor({ pick, inspect, ownsWheel, back = pick }) {
    Object.assign(this, { pick, inspect, back, moving: false, marked: [], targets: new Map() });
    this.heading = html("div", { "aria-live": "polite" });
    this.modeButtons = [
      html(
        "button",
        { title: "Before and after next to each other", onclick: () => this.setMoving(false) },
        "Side by side",
      ),
      html(
        "button",
        { title: "Nodes move from before to after (m)", onclick: () => this.setMoving(true) },
        "Move",
      ),
    ];
    this.modes = html("div", { class: "modes" }, this.modeButtons);
    this.sides = new Sides({ ownsWheel, activate: (element) => this.activate(element) });
    this.notice = html("p", { class: "notice", role: "status" });
    this.notes = html("div", { class: "notes soft" });
    const oninput = () => {
      cancelAnimationFrame(this.frame);
      this.motion.seek(this.scrubber.valueAsNumber);
    };
    this.scrubber = html("input", {
      type: "range",
      min: 0,
      max: 1,
      step: 0.01,
      "aria-label": "From before to after",
      oninput,
    });
    this.scrub = html(
      "div",
      { class: "scrub" },
      html("span", {}, "before"),
      this.scrubber,
      html("span", {}, "after"),
    );
    this.legend = html("div", { class: "legend" });
    this.toast = html("div", { class: "toast", role: "status", hidden: "" });
    const zoom = [
      tool("minus", "Zoom out (−)", () => this.zoom(1 / ZOOM_STEP)),
      tool("plus", "Zoom in (+)", () => this.zoom(ZOOM_STEP)),
      tool("fit", "Fit the picture (0)", () => this.fit()),
    ];
    const foot = html("div", { class: "foot" }, this.legend, this.scrub, zoom);
    this.element = html(
      "main",
      { class: "stage" },
      html("div", { class: "heading" }, this.heading, this.modes),
      this.notice,
      this.sides.element,
      this.notes,
      foot,
      this.toast,
    );
  }

  // A picture opens on its marked boxes, unless it is given a `place()` that it had before.
  show(page = this.page, theme = this.theme, place = null) {
    Object.assign(this, { page, theme, motion: null });
    cancelAnimationFrame(this.frame);
    const back =
      page.back && html("button", { class: "jump back", onclick: () => this.goBack() }, "← Back");
    setChildren(
      this.heading,
      html("h2", {}, page.title),
      html("p", { class: page.wrong && "bad" }, back, page.subtitle),
      page.warning && html("p", { class: "warning" }, page.warning),
    );
    const picture = page.svg && readPicture(page.svg, theme);
    picture?.querySelector(":scope > rect")?.remove();
    const font = { "font-family": picture?.getAttribute("font-family") };
    const content = picture ? svg("g", font, [...picture.childNodes]) : null;
    this.sides.put(content);
    const graphs = [...(content?.querySelectorAll(".graph") ?? [])];
    this.bind(graphs, page.panels);
    if (page.moves && this.moving) {
      this.motion = new Motion(graphs, page.panels);
      this.sides.put(setChildren(content, this.motion.element), this.motion.size);
    }
    const notes = this.sides.panels || this.motion ? (page.notes ?? []) : [];
    setChildren(
      this.notes,
      notes.map((note) => html("p", {}, note)),
    );
    this.modes.hidden = !page.moves;
    this.scrub.hidden = !this.motion;
    this.modeButtons.forEach((button, at) =>
      button.setAttribute("aria-pressed", this.moving === Boolean(at)),
    );
    const roles = Object.entries({ removed: "−", added: "+", changed: "~" }).filter(([role]) =>
      content?.querySelector(`.box.${role}`),
    );
    const hint = content?.querySelector(".opens")
      ? "Click a folded block to open it."
      : content?.querySelector(".inspects") && "Click a node for its details.";
    setChildren(
      this.legend,
      roles.map(([role, sign]) => html("span", { class: role }, `${sign} ${role}`)),
      hint && html("span", { class: "soft" }, hint),
    );
    this.mark(this.matches);
    this.motion?.seek(0);
    this.sides.arrange(place);
    if (this.motion) this.animate();
  }

  // Pairs each element with what Python says of it. Both are in the same order.
  bind(graphs, panels) {
    this.targets = new Map();
    graphs.forEach((graph, at) => {
      for (const [selector, facts] of [
        [".box", panels[at].boxes],
        [".arrow", panels[at].arrows],
        [".cluster", panels[at].clusters],
      ]) {
        graph.querySelectorAll(selector).forEach((element, place) => {
          const target = facts[selector === ".cluster" ? element.dataset.key : place];
          if (!target.nodes?.length && !target.opens) return;
          this.targets.set(element, target);
          element.classList.add(target.opens ? "opens" : "inspects");
          if (selector === ".arrow") return;
          const onkeydown = (event) => {
            if (!["Enter", " "].includes(event.key) || event.shiftKey || event.ctrlKey) return;
            event.preventDefault();
            this.activate(element);
          };
          const onfocus = () =>
            element.matches(".box:focus-visible") && this.sides.cameraOf(element).reveal(element);
          fill(element, { tabindex: 0, role: "button", onkeydown, onfocus }, [
            ...element.childNodes,
          ]);
          if (target.opens && !element.querySelector("title"))
            element.prepend(svg("title", {}, "Click to open"));
        });
      }
    });
  }

  activate(clicked) {
    const element = clicked.closest(".opens, .inspects");
    const target = this.targets.get(element);
    if (target?.opens) return this.pick(target.opens);
    this.sides.isHeld = true;
    for (const other of this.targets.keys()) {
      other.classList.toggle(
        "chosen",
        other === element ||
          Boolean(element?.dataset.key && other.dataset.key === element.dataset.key),
      );
    }
    const role = ["removed", "added", "changed"].find((name) => element?.classList.contains(name));
    this.inspect(
      (target?.nodes ?? []).map((at) => ({ ...this.page.nodes[at], role })),
      target?.more,
    );
  }

  setMoving(moving) {
    this.moving = moving;
    if (this.page) this.show();
  }

  animate() {
    const start = performance.now() + MOTION_PAUSE;
    const isCalm = matchMedia("(prefers-reduced-motion: reduce)").matches;
    const tick = (now) => {
      const time = isCalm
        ? Number(now > start + MOTION_TIME / 2)
        : ramp(now, start, start + MOTION_TIME);
      this.scrubber.value = time;
      this.motion.seek(time);
      if (time < 1) this.frame = requestAnimationFrame(tick);
    };
    tick(0);
  }

  // Outlines the boxes whose types or names the search accepts.
  mark(matches) {
    this.matches = matches;
    const elements = [...this.targets.keys()].filter((element) => !element.matches(".arrow"));
    const textOf = (element) => wordsOf(this.page, this.targets.get(element));
    this.marked = elements.filter((element) =>
      element.classList.toggle("found", Boolean(matches?.(textOf(element)))),
    );
    this.nextMark = 0;
  }

  centreOnNextMark() {
    if (!this.marked.length) return false;
    const element = this.marked[this.nextMark++ % this.marked.length];
    this.centreOn(element);
    if (element.matches(".inspects")) this.activate(element);
    return true;
  }

  centreOn(element) {
    this.sides.cameraOf(element).centreOn(element);
  }

  zoom(factor) {
    for (const { camera } of this.sides.viewports) camera.zoom(factor);
  }

  fit() {
    for (const { camera } of this.sides.viewports) camera.fit();
  }

  place() {
    return this.sides.place();
  }

  goBack() {
    this.back(this.page.back);
  }

  // A message that stays until it is replaced, or cleared with "".
  warn(text) {
    this.notice.textContent = text;
  }

  save(key) {
    if (this.page?.svg)
      download(pictureFile(this.page, this.theme), `${key.replace(/[^\w-]+/g, "-")}.svg`);
  }

  say(text) {
    this.toast.textContent = text;
    this.toast.hidden = false;
    clearTimeout(this.toastTimer);
    this.toastTimer = setTimeout(() => (this.toast.hidden = true), 4000);
  }

  close() {
    cancelAnimationFrame(this.frame);
    this.sides.watcher.disconnect();
  }
}
