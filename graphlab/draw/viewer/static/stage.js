// The picture of one page, with its heading and the tools that act on it.

const MOTION_PAUSE = 350;
const MOTION_TIME = 750;

class Stage {
  constructor({ pick, inspect, ownsWheel }) {
    Object.assign(this, { pick, inspect, moving: false, marked: [], targets: new Map() });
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
    this.world = svg("g", { class: "world" });
    this.canvas = svg(
      "svg",
      { class: "canvas", onclick: (event) => this.camera.dragged || this.activate(event.target) },
      this.world,
    );
    this.camera = new Camera(this.canvas, this.world, ownsWheel);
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
      tool("minus", "Zoom out (−)", () => this.camera.zoom(1 / ZOOM_STEP)),
      tool("plus", "Zoom in (+)", () => this.camera.zoom(ZOOM_STEP)),
      tool("fit", "Fit the picture (0)", () => this.camera.fit()),
    ];
    const foot = html("div", { class: "foot" }, this.legend, this.scrub, zoom);
    this.element = html(
      "main",
      { class: "stage" },
      html("div", { class: "heading" }, this.heading, this.modes),
      this.canvas,
      foot,
      this.toast,
    );
  }

  show(page = this.page, theme = this.theme) {
    Object.assign(this, { page, theme, motion: null });
    cancelAnimationFrame(this.frame);
    const back =
      page.back &&
      html("button", { class: "jump back", onclick: () => this.pick(page.back) }, "← Back");
    setChildren(
      this.heading,
      html("h2", {}, page.title),
      html("p", { class: page.wrong && "bad" }, back, page.subtitle),
    );
    const picture = page.svg && readPicture(page.svg, theme);
    picture?.querySelector(":scope > rect")?.remove();
    setChildren(
      this.world,
      picture &&
        svg("g", { "font-family": picture.getAttribute("font-family") }, [...picture.childNodes]),
    );
    const graphs = [...this.world.querySelectorAll(".graph")];
    this.bind(graphs, page.panels);
    if (page.moves && this.moving) {
      this.motion = new Motion(graphs, page.panels);
      this.world.firstChild.replaceChildren(this.motion.element);
      this.animate();
    }
    this.modes.hidden = !page.moves;
    this.scrub.hidden = !this.motion;
    this.modeButtons.forEach((button, at) =>
      button.setAttribute("aria-pressed", this.moving === Boolean(at)),
    );
    const roles = Object.entries({ removed: "−", added: "+", changed: "~" }).filter(([role]) =>
      this.world.querySelector(`.box.${role}`),
    );
    const hint =
      this.world.querySelector(".opens") &&
      html("span", { class: "soft" }, "Click a folded block to open it.");
    setChildren(
      this.legend,
      roles.map(([role, sign]) => html("span", { class: role }, `${sign} ${role}`)),
      hint,
    );
    this.camera.open(this.motion?.size ?? (picture ? sizeOf(picture) : { width: 1, height: 1 }));
    this.mark(this.matches);
    if (this.camera.scrolls && this.marked.length) this.camera.centreOn(this.marked[0]);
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
          const onkeydown = (event) => event.key === "Enter" && this.activate(element);
          fill(element, { tabindex: 0, role: "button", onkeydown }, [...element.childNodes]);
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

  // Outlines the boxes whose text or names the search accepts.
  mark(matches) {
    this.matches = matches;
    const elements = [...this.targets.keys()].filter((element) => !element.matches(".arrow"));
    const textOf = (element) => {
      const { nodes = [], words = "" } = this.targets.get(element);
      return [element.textContent, words, ...nodes.map((at) => this.page.nodes[at].words)].join(
        " ",
      );
    };
    this.marked = elements.filter((element) =>
      element.classList.toggle("found", Boolean(matches?.(textOf(element)))),
    );
    this.nextMark = 0;
  }

  centreOnNextMark() {
    if (!this.marked.length) return false;
    const element = this.marked[this.nextMark++ % this.marked.length];
    this.camera.centreOn(element);
    if (element.matches(".inspects")) this.activate(element);
    return true;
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
    this.camera.watcher.disconnect();
  }
}
