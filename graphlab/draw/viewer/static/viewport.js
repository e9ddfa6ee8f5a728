// A window on a picture or on one side of it. It opens on what matters, and signs what lies outside.

const MARKED = ".removed, .added, .changed, .fault, .highlight, .matched";
// What a picture opens on: the first of these that it has.
const FOCUS = [".found", ".revealed", ".fault", ".op:is(.removed, .added)", MARKED];
const SIDES = {
  up: { arrow: "↑", axis: 1, sign: -1 },
  down: { arrow: "↓", axis: 1, sign: 1 },
  left: { arrow: "←", axis: 0, sign: -1 },
  right: { arrow: "→", axis: 0, sign: 1 },
};

class Viewport {
  constructor({ ownsWheel, activate }) {
    this.world = svg("g", { class: "world" });
    const onclick = (event) => this.camera.dragged || activate(event.target);
    this.canvas = svg("svg", { class: "canvas", onclick }, this.world);
    this.camera = new Camera(this.canvas, this.world, ownsWheel, () => this.sign());
    this.label = html("span", { class: "side" });
    this.signs = Object.entries(SIDES).map(([name, side]) => {
      const onclick = () => this.goOutside(side);
      return [side, html("button", { class: `outside ${name}`, hidden: "", onclick })];
    });
    const buttons = this.signs.map(([, button]) => button);
    this.element = html("div", { class: "viewport" }, this.canvas, this.label, buttons);
    this.boxes = [];
  }

  // Notes where each box lies. The viewport has to be in the page.
  measure() {
    const elements = [...this.world.querySelectorAll(".box:not(.gap)")];
    this.camera.landmarks = this.boxes = elements.map((element) => ({
      ...this.camera.rectOf(element),
      element,
      isMarked: element.matches(MARKED),
    }));
  }

  // With nothing marked, it is the boxes with these keys, or else the top of the picture.
  focus(room, keys = new Set()) {
    const top = Math.min(...this.boxes.map((box) => box.y));
    const tests = [
      ...FOCUS.map((selector) => (box) => box.element.matches(selector)),
      (box) => keys.has(box.element.dataset.key),
      (box) => box.y < top + room.height / 2,
    ];
    const wanted = tests.map((test) => this.boxes.filter(test)).find((boxes) => boxes.length);
    const core = mostInWindow(wanted ?? [], room);
    // What else is marked, such as a weight, comes along if there is room for it.
    for (const box of this.boxes)
      if (box.isMarked && !core.includes(box) && fitsIn(union([...core, box]), room))
        core.push(box);
    return core;
  }

  open(bounds, smallest, largest, keys) {
    const focus = this.focus(this.camera.room(smallest), keys);
    this.camera.open(bounds, { smallest, largest, focus: focus.length ? union(focus) : null });
  }

  visibleKeys() {
    const view = this.camera.view();
    const boxes = this.boxes.filter((box) => overlaps(box, view));
    return new Set(boxes.map((box) => box.element.dataset.key));
  }

  // How far a rectangle reaches past one side of the view.
  past({ axis, sign }, rect, view) {
    const edge = (each) => centreOf(each)[axis] + (sign * [each.width, each.height][axis]) / 2;
    return sign * (edge(rect) - edge(view));
  }

  outside(side) {
    const view = this.camera.view();
    return this.boxes.filter((box) => this.past(side, box, view) > 4);
  }

  sign() {
    const { bounds } = this.camera;
    for (const [side, button] of this.signs) {
      const boxes = this.outside(side);
      const marked = boxes.filter((box) => box.isMarked).length;
      button.hidden = !boxes.length && this.past(side, bounds, this.camera.view()) < MARGIN;
      button.classList.toggle("marked", marked > 0);
      const count = boxes.length ? number(boxes.length) : "";
      button.textContent = `${side.arrow} ${count}${side.axis ? " more" : ""}`.trim();
      button.title = `${count || "Some"} more this way${marked ? `, ${marked} of them marked` : ""}`;
    }
  }

  // Goes to the nearest box on that side that is marked, or else most of a screen that way.
  goOutside(side) {
    const { camera } = this;
    const view = camera.view();
    const [nearest] = this.outside(side)
      .filter((box) => box.isMarked)
      .sort((a, b) => this.past(side, a, view) - this.past(side, b, view));
    if (nearest) return camera.centreOn(nearest.element);
    const by = 0.8 * side.sign * camera.scale;
    camera.scroll(side.axis ? 0 : by * view.width, side.axis ? by * view.height : 0);
  }
}
