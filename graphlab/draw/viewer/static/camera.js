// Pans and zooms one group inside an SVG element, by mouse, wheel or fingers.

const ZOOM_STEP = 1.25;
const LARGEST_FIT = 1.35;
const READABLE = 0.6;
const MARGIN = 12;

class Camera {
  constructor(canvas, world, ownsWheel) {
    Object.assign(this, {
      canvas,
      world,
      x: 0,
      y: 0,
      scale: 1,
      size: { width: 1, height: 1 },
      pointers: new Map(),
    });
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
    this.watcher = new ResizeObserver(() => this.moved || this.open(this.size));
    this.watcher.observe(canvas);
  }

  // Shows a new picture whole. One that would be too small to read is shown from its top instead.
  open(size) {
    this.size = size;
    const { width, height } = this.room();
    this.scrolls = height / size.height < Math.min(READABLE * 0.75, (width / size.width) * 0.75);
    this.frame(
      this.scrolls
        ? Math.min(1, width / size.width)
        : Math.min(width / size.width, height / size.height),
    );
    this.moved = false;
  }

  fit() {
    const { width, height } = this.room();
    this.frame(Math.min(width / this.size.width, height / this.size.height));
  }

  room() {
    const { clientWidth, clientHeight } = this.canvas;
    return {
      width: Math.max(1, clientWidth - 2 * MARGIN),
      height: Math.max(1, clientHeight - 2 * MARGIN),
    };
  }

  frame(scale) {
    const { width, height } = this.room();
    scale = Math.min(scale, LARGEST_FIT);
    this.set(
      MARGIN + (width - this.size.width * scale) / 2,
      MARGIN + Math.max(0, (height - this.size.height * scale) / 2),
      scale,
    );
  }

  centreOn(element) {
    if (this.scale < READABLE) this.zoom(1 / this.scale);
    const [frame, box] = [this.canvas, element].map((each) => each.getBoundingClientRect());
    const offset = (from, to) => (frame[from] + frame[to] - box[from] - box[to]) / 2;
    this.set(this.x + offset("left", "right"), this.y + offset("top", "bottom"), this.scale);
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const scale = clamp(this.scale * factor, Math.min(0.02, this.scale), 8);
    const ratio = scale / this.scale;
    this.set(x - (x - this.x) * ratio, y - (y - this.y) * ratio, scale);
  }

  set(x, y, scale) {
    Object.assign(this, { x, y, scale, moved: true });
    this.world.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  local(event) {
    const frame = this.canvas.getBoundingClientRect();
    return [event.clientX - frame.left, event.clientY - frame.top];
  }

  onWheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 16 : 1;
    if (this.scrolls && !event.ctrlKey)
      this.set(this.x - event.deltaX * unit, this.y - event.deltaY * unit, this.scale);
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
    else this.set(this.x + to[0] - from[0], this.y + to[1] - from[1], this.scale);
  }
}
