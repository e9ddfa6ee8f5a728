// Pans and zooms one group inside an SVG element, by mouse, wheel or fingers.

const ZOOM_STEP = 1.25;
const READABLE = 1;
const MARGIN = 12;

class Camera {
  constructor(canvas, world, ownsWheel, onChange) {
    Object.assign(this, { canvas, world, onChange, x: 0, y: 0, scale: 1, pointers: new Map() });
    this.bounds = { x: 0, y: 0, width: 1, height: 1 };
    this.landmarks = []; // rectangles, of which scrolling keeps one in sight
    canvas.addEventListener(
      "wheel",
      (event) => (event.ctrlKey || ownsWheel()) && this.onWheel(event),
      { passive: false },
    );
    canvas.addEventListener("pointerdown", (event) => this.onPress(event));
    canvas.addEventListener("pointermove", (event) => this.onMove(event));
    for (const name of ["pointerup", "pointercancel", "pointerleave"]) {
      canvas.addEventListener(name, (event) => {
        this.pointers.delete(event.pointerId);
        canvas.classList.remove("dragging");
      });
    }
  }

  // Shows a new picture whole. One that needs less than the smallest scale is shown at its focus.
  open({ x = 0, y = 0, width, height }, { smallest, largest, focus }) {
    this.bounds = { x, y, width, height };
    this.largest = largest;
    this.scrolls = this.fitScale() < smallest;
    this.lookAt(focus ?? this.bounds, Math.max(smallest, this.fitScale()));
    this.moved = false;
  }

  fitScale() {
    const { width, height } = this.room(1);
    return Math.min(width / this.bounds.width, height / this.bounds.height, this.largest);
  }

  fit() {
    this.lookAt(this.bounds, this.fitScale());
  }

  // How much of a picture the canvas holds at this scale.
  room(scale) {
    const [width, height] = this.extent().map((length) => Math.max(1, length - 2 * MARGIN) / scale);
    return { width, height };
  }

  extent() {
    const { width, height } = this.canvas.getBoundingClientRect();
    return [width, height];
  }

  // The part of the picture that is in sight.
  view() {
    const [width, height] = this.extent().map((length) => length / this.scale);
    return { x: -this.x / this.scale, y: -this.y / this.scale, width, height };
  }

  rectOf(element) {
    const [frame, box] = [this.canvas, element].map((each) => each.getBoundingClientRect());
    const [x, y] = [box.x - frame.x - this.x, box.y - frame.y - this.y].map(
      (at) => at / this.scale,
    );
    return { x, y, width: box.width / this.scale, height: box.height / this.scale };
  }

  lookAt(rect, scale) {
    const [x, y] = centreOf(rect).map((at, axis) => this.extent()[axis] / 2 - at * scale);
    this.set(...this.confined(x, y, scale), scale);
  }

  centreOn(element) {
    this.lookAt(this.rectOf(element), Math.max(this.scale, READABLE));
  }

  reveal(element) {
    const [rect, view] = [this.rectOf(element), this.view()];
    const whole = union([rect, view]);
    if (whole.width + whole.height > view.width + view.height + 1) this.lookAt(rect, this.scale);
  }

  // The nearest position that leaves no more blank canvas than it must, plus this share of it.
  confined(x, y, scale, slack = 0) {
    const { bounds } = this;
    return [x, y].map((at, axis) => {
      const extent = this.extent()[axis];
      const start = [bounds.x, bounds.y][axis] * scale;
      const length = [bounds.width, bounds.height][axis] * scale;
      const spare = Math.max(MARGIN, (extent - length) / 2);
      const give = slack * extent;
      return clamp(at, extent - spare - length - start - give, spare - start + give);
    });
  }

  scroll(right, down) {
    this.set(...this.confined(this.x - right, this.y - down, this.scale), this.scale);
    // A large picture has empty stretches, so follow it across the direction of travel.
    const view = this.view();
    if (this.landmarks.some((rect) => overlaps(rect, view))) return;
    const across = Math.abs(down) >= Math.abs(right) ? "x" : "y";
    const [nearest] = this.landmarks
      .filter((rect) => overlaps({ ...rect, [across]: view[across] }, view))
      .sort((a, b) => Math.abs(a[across] - view[across]) - Math.abs(b[across] - view[across]));
    if (!nearest) return;
    const length = across === "x" ? "width" : "height";
    this.lookAt({ ...view, [across]: nearest[across], [length]: nearest[length] }, this.scale);
  }

  drag(x, y, scale) {
    this.set(...this.confined(x, y, scale, 0.35), scale);
  }

  zoom(factor, x = this.extent()[0] / 2, y = this.extent()[1] / 2) {
    const scale = clamp(this.scale * factor, Math.min(this.fitScale() / 2, this.scale), 8);
    const ratio = scale / this.scale;
    this.drag(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  set(x, y, scale) {
    Object.assign(this, { x, y, scale, moved: true });
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.onChange();
  }

  local(event) {
    const frame = this.canvas.getBoundingClientRect();
    return [event.clientX - frame.left, event.clientY - frame.top];
  }

  onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 16 : 1;
    if (this.scrolls && !event.ctrlKey) this.scroll(event.deltaX * unit, event.deltaY * unit);
    else
      this.zoom(
        Math.exp(-clamp(event.deltaY * unit * (event.ctrlKey ? 0.01 : 0.002), -0.3, 0.3)),
        ...this.local(event),
      );
  }

  onPress(event) {
    if (event.button) return;
    this.pointers.set(event.pointerId, this.local(event));
    this.dragged = false;
  }

  onMove(event) {
    const from = this.pointers.get(event.pointerId);
    const to = this.local(event);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    if (!from || (!this.dragged && distance(from, to) < 4)) return; // a click with a shaky hand
    this.dragged = true;
    this.canvas.setPointerCapture(event.pointerId);
    this.canvas.classList.add("dragging");
    this.pointers.set(event.pointerId, to);
    const other = [...this.pointers].find(([id]) => id !== event.pointerId)?.[1];
    if (other) this.zoom(distance(to, other) / Math.max(1, distance(from, other)), ...other);
    else this.drag(this.x + to[0] - from[0], this.y + to[1] - from[1], this.scale);
  }
}
