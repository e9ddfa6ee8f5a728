// Lays a picture out in one viewport or, if it is too large to read there, each side in its own.

const SMALLEST_LABEL = 11; // pixels
const LARGEST_FIT = 1.35;
const CONTEXT = 100; // room for what is around a change
const NARROW = 520; // too narrow for two pictures side by side

class Sides {
  constructor(options) {
    this.pair = [new Viewport(options), new Viewport(options)];
    this.viewports = this.pair.slice(0, 1);
    this.element = html("div", { class: "sides" }, this.pair[0].element);
    this.watcher = new ResizeObserver(() => this.onResize());
    this.watcher.observe(this.element);
    this.put(null);
  }

  // `content` is an SVG group. Its size is measured unless one is given.
  put(content, size) {
    this.join();
    setChildren(this.pair[0].world, content);
    const panels = [...(content?.querySelectorAll(":scope > .figure > .panel") ?? [])];
    const isPair = panels.length === 2 && !content.querySelector(".figure .figure");
    const fonts = [...(content?.querySelectorAll("text") ?? [])].map((text) =>
      Number(text.getAttribute("font-size")),
    );
    const scale = SMALLEST_LABEL / fonts.reduce((a, b) => Math.min(a, b), SMALLEST_LABEL);
    Object.assign(this, { content, size, scale, panels: isPair ? panels : null, isHeld: false });
    this.element.classList.toggle("pair", isPair);
  }

  join() {
    if (this.viewports.length > 1) this.panels[0].after(this.panels[1]);
    this.pair[1].element.remove();
    this.pair[1].element.style.flexGrow = "";
    this.pair[0].label.textContent = "";
    this.viewports = this.pair.slice(0, 1);
    this.element.dataset.layout = "whole";
  }

  split() {
    const font = { "font-family": this.content.getAttribute("font-family") };
    setChildren(this.pair[1].world, svg("g", font, this.panels[1]));
    this.element.append(this.pair[1].element);
    this.viewports = this.pair;
    this.element.dataset.layout = "row";
    this.pair.forEach((viewport, at) => {
      const title = [...this.panels[at].querySelectorAll(".panel-title")];
      viewport.label.textContent = title.map((line) => line.textContent).join(" ");
      viewport.measure();
    });
    const { width, height } = this.pair[0].camera.room(this.scale);
    const shown = (room) => this.pair.flatMap((viewport) => viewport.focus(room)).length;
    const isWide = () =>
      this.pair.some((viewport) => viewport.boxes.some((box) => box.isMarked)) &&
      shown({ width: 2 * width, height: height / 2 - MARGIN }) > 1.3 * shown({ width, height });
    if (this.element.clientWidth < NARROW || isWide()) this.element.dataset.layout = "column";
  }

  // Often many ops become one, so each side gets room by the size of what is marked on it.
  share() {
    const length = this.element.dataset.layout === "row" ? "width" : "height";
    const needs = this.pair.map(({ boxes }) => {
      const marked = boxes.filter((box) => box.isMarked);
      return (marked.length ? union(marked)[length] : 0) + CONTEXT;
    });
    this.pair[1].element.style.flexGrow = clamp(needs[1] / needs[0], 0.6, 1 / 0.6);
  }

  // Shows the picture as it opens, or at a `place()` that it had.
  arrange(place) {
    this.join();
    const [first] = this.pair;
    this.room = this.roomText();
    if (!this.element.clientWidth) return; // hidden for now, so nothing can be measured
    const bounds = this.size ?? first.world.getBBox();
    const isSplit = place
      ? place.layout !== "whole"
      : !fitsIn(bounds, first.camera.room(this.scale));
    if (this.panels && isSplit) {
      this.split();
      if (place) this.element.dataset.layout = place.layout;
      this.share();
      for (const viewport of this.pair) {
        const keys = viewport === first ? undefined : first.visibleKeys();
        viewport.open(viewport.world.getBBox(), this.scale, this.scale, keys);
      }
    } else {
      first.measure();
      first.open(bounds, this.scale, Math.max(this.scale, LARGEST_FIT));
    }
    if (place) this.viewports.forEach(({ camera }, at) => camera.set(...place.cameras[at]));
  }

  place() {
    const cameras = this.viewports.map(({ camera }) => [camera.x, camera.y, camera.scale]);
    return { layout: this.element.dataset.layout, cameras };
  }

  roomText() {
    return `${this.element.clientWidth} ${this.element.clientHeight}`;
  }

  // A picture that the reader has moved or clicked stays where it is.
  onResize() {
    if (this.room === this.roomText()) return;
    if (!this.isHeld && !this.viewports.some(({ camera }) => camera.moved)) return this.arrange();
    this.room = this.roomText();
    for (const viewport of this.viewports) {
      const chosen = viewport.world.querySelector(".box.chosen");
      if (chosen) viewport.camera.reveal(chosen);
      viewport.sign();
    }
  }

  cameraOf(element) {
    return this.viewports.find(({ world }) => world.contains(element)).camera;
  }
}
