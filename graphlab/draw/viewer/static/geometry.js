// Rectangles, as { x, y, width, height }.

function union(rects) {
  const [x, y] = ["x", "y"].map((axis) => Math.min(...rects.map((rect) => rect[axis])));
  const reach = (axis, length) => Math.max(...rects.map((rect) => rect[axis] + rect[length]));
  return { x, y, width: reach("x", "width") - x, height: reach("y", "height") - y };
}

const centreOf = ({ x, y, width, height }) => [x + width / 2, y + height / 2];
const fitsIn = (rect, room) => rect.width <= room.width && rect.height <= room.height;

const overlaps = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

// The most of these rectangles that a window of this size can show whole, and at least one.
function mostInWindow(rects, room) {
  if (!rects.length || fitsIn(union(rects), room)) return rects;
  const corners = rects.slice(0, 40); // enough to choose from, however many there are
  let best = rects.slice(0, 1);
  for (const { y } of corners) {
    const band = rects.filter((rect) => rect.y >= y && rect.y + rect.height <= y + room.height);
    for (const { x } of band.slice(0, 40)) {
      const held = band.filter((rect) => rect.x >= x && rect.x + rect.width <= x + room.width);
      if (held.length > best.length) best = held;
    }
  }
  return best;
}
