// Lays the two sides of a step over each other, and moves the nodes from one to the other.
// What stays slides to its new place; what goes gathers where its replacement then comes from.

const mix = (from, to, share) => from + (to - from) * share;
const mixPoints = (from, to, share) => [mix(from[0], to[0], share), mix(from[1], to[1], share)];
const ramp = (value, from, to) => clamp((value - from) / (to - from), 0, 1);
const mean = (points) =>
  [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
const pointsOf = (text) =>
  [...text.matchAll(/(-?[\d.]+),(-?[\d.]+)/g)].map((found) => [Number(found[1]), Number(found[2])]);

function originOf(element) {
  const matrix = element.transform.baseVal.consolidate()?.matrix;
  return [matrix?.e ?? 0, matrix?.f ?? 0];
}

function readSide(graph, panel) {
  const boxes = [...graph.querySelectorAll(".box")].map((element) => {
    const [origin, bounds] = [originOf(element), element.getBBox()];
    const centre = [
      origin[0] + bounds.x + bounds.width / 2,
      origin[1] + bounds.y + bounds.height / 2,
    ];
    return {
      element,
      origin,
      centre,
      key: element.dataset.key,
      isOwn: element.matches(".removed, .added"),
    };
  });
  const arrows = [...graph.querySelectorAll(".arrow")].map((element, at) => {
    const [line, head, label] = ["path", "polygon", "text"].map((tag) =>
      element.querySelector(tag),
    );
    const [from, to] = panel.arrows[at].ends.map((end) => boxes[end]);
    return { element, line, head, label, from, to, points: pointsOf(line.getAttribute("d")) };
  });
  return {
    graph,
    boxes,
    arrows,
    bounds: graph.getBBox(),
    shift: [0, 0],
    byKey: new Map(boxes.map((box) => [box.key, box])),
  };
}

class Motion {
  // Takes the two graphs out of a picture that is in the page, as they have to be measured.
  constructor(graphs, panels) {
    this.sides = graphs.map((graph, at) => readSide(graph, panels[at]));
    const [before, after] = this.sides;
    const pairs = after.boxes
      .filter((box) => before.byKey.has(box.key))
      .map((box) => [before.byKey.get(box.key), box]);
    const sideways = pairs.length
      ? mean(pairs.map(([old, box]) => [old.centre[0] - box.centre[0], 0]))[0]
      : (before.bounds.width - after.bounds.width) / 2;
    before.shift = [MARGIN + Math.max(0, -sideways), MARGIN];
    after.shift = [MARGIN + Math.max(0, sideways), MARGIN];
    const reach = (axis, start, length) =>
      Math.max(
        ...this.sides.map((side) => side.shift[axis] + side.bounds[start] + side.bounds[length]),
      ) + MARGIN;
    this.size = { width: reach(0, "x", "width"), height: reach(1, "y", "height") };
    this.plan(before, after);
    this.plan(after, before);
    for (const side of this.sides) side.graph.setAttribute("transform", `translate(${side.shift})`);
    this.element = svg("g", { class: "motion" }, graphs);
  }

  // Gives each box the way from its own place to where it is while the other side shows.
  plan(side, other) {
    const placeOf = (box, owner) => [0, 1].map((axis) => box.centre[axis] + owner.shift[axis]);
    const heirs = other.boxes.filter((box) => box.isOwn);
    for (const box of side.boxes) {
      const alike = heirs.filter(
        (heir) => heir.element.matches(".op") === box.element.matches(".op"),
      );
      box.twin = other.byKey.get(box.key);
      const goals = box.twin
        ? [box.twin]
        : box.isOwn && alike.length
          ? alike
          : box.isOwn
            ? heirs
            : [];
      const here = placeOf(box, side);
      const there = goals.length ? mean(goals.map((goal) => placeOf(goal, other))) : here;
      box.way = [there[0] - here[0], there[1] - here[1]];
    }
  }

  // 0 shows the side before and 1 the side after.
  seek(time) {
    const eased = time * time * (3 - 2 * time);
    this.sides.forEach((side, isAfter) => {
      const away = isAfter ? 1 - eased : eased;
      const fading = 1 - ramp(away, 0.25, 0.75);
      const lasting = 1 - ramp(away, 0.5, 1);
      const offset = (way) => mixPoints([0, 0], way, away);
      side.graph.style.pointerEvents = away > 0.5 ? "none" : "";
      for (const cluster of side.graph.querySelectorAll(".cluster"))
        cluster.setAttribute("opacity", fading);
      for (const { element, origin, way, twin } of side.boxes) {
        const [x, y] = offset(way);
        element.setAttribute("transform", `translate(${origin[0] + x} ${origin[1] + y})`);
        element.setAttribute("opacity", twin ? lasting : fading);
      }
      for (const { element, line, head, label, from, to, points } of side.arrows) {
        const along = (share) => offset(mixPoints(from.way, to.way, share));
        const [first, ...rest] = points.map((point, at) =>
          along(at / (points.length - 1)).map((by, axis) => point[axis] + by),
        );
        line.setAttribute("d", `M${first}C${rest.join(" ")}`);
        head.setAttribute("transform", `translate(${along(1)})`);
        label?.setAttribute("transform", `translate(${along(0.5)})`);
        element.setAttribute("opacity", fading);
      }
    });
  }
}
