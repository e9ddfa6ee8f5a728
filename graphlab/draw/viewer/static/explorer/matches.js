// The list of rules, each with its matches and its near misses.

const FEW_RULES = 3; // so few that even those with no match are listed, and all start open
const FIRST_ROWS = 12; // the matches on show at first: of one rule, and about as many in all
const LONG_NAME = 24;

class MatchList {
  constructor(actions) {
    Object.assign(this, { actions, opened: null, misses: new Map() });
    this.element = html("nav", { class: "list", "aria-label": "Matches" });
  }

  show(frame) {
    const isNew = frame.version !== this.frame?.version;
    // Rows that are replaced between the press and the release of a button lose the click.
    const differs = isNew || JSON.stringify(frame.rules) !== JSON.stringify(this.frame.rules);
    if (isNew) this.misses.clear();
    this.frame = frame;
    if (differs) this.draw();
  }

  draw() {
    const { frame } = this;
    const rules = frame.rules.map((rule, at) => ({ ...rule, at }));
    const isListed = (rule) => rule.matches.length || rules.length <= FEW_RULES;
    const [listed, idle] = [rules.filter(isListed), rules.filter((rule) => !isListed(rule))];
    const rowsBefore = (place) => listed.slice(0, place).flatMap((rule) => rule.matches).length;
    const startsOpen = (_, place) => rules.length <= FEW_RULES || rowsBefore(place) < FIRST_ROWS;
    this.opened ??= new Set(listed.filter(startsOpen).map((rule) => rule.at));
    const pass = (name, at) =>
      html(
        "button",
        { class: "row", onclick: () => this.actions.runPass(at) },
        html("span", { class: "name" }, name),
        html("span", { class: "jump" }, "Run"),
      );
    const idleRow = [
      html("span", { class: "name soft" }, `${counted(idle.length, "rule")} with no match`),
    ];
    this.keepingFocus(() =>
      setChildren(
        this.element,
        html("h3", {}, "Matches"),
        listed.map((rule) => this.rule(rule)),
        idle.length > 0 && this.group("idle", idleRow, () => idle.map((rule) => this.rule(rule))),
        frame.passes.length > 0 && [html("h3", {}, "Passes"), frame.passes.map(pass)],
      ),
    );
  }

  // The keyboard stays on the same line, which after a rewrite holds the next match.
  keepingFocus(redraw) {
    const buttons = () => [...this.element.querySelectorAll("button")];
    const at = buttons().findIndex((button) => button.matches(":focus"));
    redraw();
    if (at >= 0) (buttons()[at] ?? buttons().at(-1))?.focus({ preventScroll: true });
  }

  group(key, heading, content, extra) {
    const isOpen = this.opened.has(key);
    const onclick = () => {
      this.opened[isOpen ? "delete" : "add"](key);
      this.draw();
    };
    const toggle = html(
      "button",
      { class: "row", "aria-expanded": String(isOpen), onclick },
      icon("next"),
      heading,
    );
    return html(
      "div",
      { class: "group" },
      html("div", { class: "head" }, toggle, extra),
      isOpen && html("div", { class: "items" }, content()),
    );
  }

  rule(rule) {
    const heading = [
      rule.color && html("span", { class: "dot", style: `background: ${rule.color}` }),
      html("span", { class: "name", title: rule.description || rule.name }, rule.name),
      html("span", { class: "count" }, number(rule.matches.length)),
    ];
    const label = `Apply all of ${rule.name}`;
    const all =
      rule.applies &&
      rule.matches.length > 0 &&
      html(
        "button",
        {
          class: "all",
          title: label,
          "aria-label": label,
          onclick: () => this.actions.applyAll(rule.at),
        },
        "All",
      );
    const nearly = [html("span", { class: "name soft" }, "Near misses")];
    const content = () => [
      this.matches(rule),
      rule.matches.length
        ? this.group(`misses ${rule.at}`, nearly, () => this.missesOf(rule))
        : this.missesOf(rule),
    ];
    return this.group(rule.at, heading, content, all);
  }

  // A long list would push the other rules out of sight, so most of it waits behind one row.
  matches(rule) {
    const labelled = withLabels(rule.matches);
    const rows = (from, to) => labelled.slice(from, to).map((match) => this.match(match));
    if (labelled.length <= FIRST_ROWS + 2) return rows(0);
    const more = html(
      "span",
      { class: "name soft" },
      `${number(labelled.length - FIRST_ROWS)} more`,
    );
    return [rows(0, FIRST_ROWS), this.group(`rest ${rule.at}`, more, () => rows(FIRST_ROWS))];
  }

  match(match) {
    const attributes = {
      class: "row match",
      title: match.name,
      "data-match": match.key,
      "aria-current": match.key === this.current && "true",
      onclick: () => this.actions.apply(match),
      ...onPointing(() => this.actions.point(match)),
    };
    return html(
      "button",
      attributes,
      html(
        "span",
        { class: "label" },
        match.label.map((part) => html("span", {}, part)),
      ),
      html("span", { class: "jump" }, "Apply"),
    );
  }

  missesOf({ at }) {
    const misses = this.misses.get(at);
    if (!misses) {
      const { version } = this.frame;
      this.actions.findMisses(at, (found) => {
        if (version !== this.frame.version) return;
        this.misses.set(at, found);
        this.draw();
      });
      return html("p", {}, "Looking…");
    }
    const row = (text, place) => {
      const show = () => this.actions.showMiss(at, place);
      return html("button", { class: "miss", onclick: show, ...onPointing(show) }, text);
    };
    return misses.length ? misses.map(row) : html("p", {}, "No near miss.");
  }

  select(key) {
    this.current = key;
    for (const row of this.element.querySelectorAll(".match"))
      row.dataset.match === key
        ? row.setAttribute("aria-current", "true")
        : row.removeAttribute("aria-current");
  }
}

// Long names lose the path and the ending that all of them share. What is left comes in two parts,
// so that it can be cut short in the middle.
function withLabels(matches) {
  const names = matches.map(({ name }) => name.split(/(?<=\/)|(?=_)/));
  const isShared = (at) =>
    names.every((parts) => parts.length > 1 && parts.at(at) === names[0].at(at));
  if (names.length > 1 && matches.some(({ name }) => name.length > LONG_NAME)) {
    while (isShared(0) && names[0][0].endsWith("/")) for (const parts of names) parts.shift();
    while (isShared(-1)) for (const parts of names) parts.pop();
  }
  const label = (name) => [name.slice(0, -LONG_NAME / 2), name.slice(-LONG_NAME / 2)];
  return matches.map((match, at) => ({ ...match, label: label(names[at].join("")) }));
}

// A row that slides under a resting mouse, or that gets the focus from a click, is not pointed at.
const onPointing = (action) => ({
  onpointermove: action,
  onfocus: (event) => event.target.matches(":focus-visible") && action(),
});
