// The list of steps, grouped by pass and rule, with the near misses and what a search found.

const CHIPS_AT_ONCE = 60;
const RULE_COLOURS = [
  "#4c8bf5",
  "#f0a04b",
  "#41b39a",
  "#b07be0",
  "#e8748f",
  "#8fb339",
  "#45b4d9",
  "#c4915f",
  "#7f8ce0",
  "#d6bb3a",
];
const ruleColour = (rule) => RULE_COLOURS[rule % RULE_COLOURS.length];

// The index lists runs of equal steps as [pass, rule, count]. This gives each pass its rules' steps.
function groupSteps(index) {
  const passes = index.passes.map((name) => ({ name, rules: new Map() }));
  let step = 0;
  for (const [pass, rule, count] of index.runs) {
    const { rules } = passes[pass];
    if (!rules.has(rule)) rules.set(rule, []);
    for (let left = count; left > 0; left--) rules.get(rule).push(step++);
  }
  return passes;
}

// One rule's steps or misses. Only a window of them is in the page, however many there are.
class Group {
  constructor({ name, colour, keys, button, pick, isWrong }) {
    Object.assign(this, { keys, button });
    this.body = html("div", { class: "chips" });
    const dot = html("span", { class: "dot" });
    if (colour) dot.style.background = colour;
    const onclick = (event) => {
      if (this.element.open) return;
      event.preventDefault();
      this.open(0);
      pick(keys[0]);
    };
    const label = [
      dot,
      html("span", { class: "name" }, name),
      isWrong && html("span", { class: "verdict" }, "✗ wrong"),
      html("span", { class: "count" }, number(keys.length)),
    ];
    this.element = html(
      "details",
      {},
      html("summary", { class: isWrong ? "row wrong" : "row", title: name, onclick }, label),
      this.body,
    );
  }

  open(place) {
    this.element.open = true;
    const start = place - (place % CHIPS_AT_ONCE);
    if (start === this.start) return;
    this.start = start;
    const end = start + CHIPS_AT_ONCE;
    const more = (text, to) =>
      html("button", { class: "chip soft", onclick: () => this.open(to) }, text);
    setChildren(
      this.body,
      start > 0 && more(`${number(start)} earlier`, start - 1),
      this.keys.slice(start, end).map(this.button),
      end < this.keys.length && more(`${number(this.keys.length - end)} more`, end),
    );
  }
}

class StepList {
  constructor(index, pick) {
    Object.assign(this, { index, pick, passes: groupSteps(index) });
    this.element = html("nav", { class: "list", "aria-label": "Steps" });
    this.filter(null);
  }

  // Lists only the keys in the set `wanted`, or all if it is null. `ops` has words by key.
  filter(wanted, ops = new Map()) {
    const { index, pick } = this;
    const isWrong = (key) => stepOf(key) !== null && stepOf(key) === index.verdict?.step;
    this.groups = [];
    const group = (name, colour, keys, button) => {
      if (wanted) keys = keys.filter((key) => wanted.has(key));
      if (!keys.length) return [];
      this.groups.push(
        new Group({ name, colour, keys, button, pick, isWrong: keys.some(isWrong) }),
      );
      if (wanted && this.groups.length <= 3) this.groups.at(-1).open(0);
      return [this.groups.at(-1)];
    };
    const section = (title, groups) => {
      const total = groups.reduce((sum, each) => sum + each.keys.length, 0);
      const heading = html(
        "h3",
        {},
        html("span", { class: "name" }, title),
        html("span", { class: "count" }, number(total)),
      );
      return total > 0 && [heading, groups.map((each) => each.element)];
    };
    const chip = (key) => {
      const isUnchecked = stepOf(key) >= index.verdict?.unchecked;
      const state = isWrong(key) ? "wrong" : isUnchecked ? "unchecked" : "";
      const title = { wrong: "The first wrong step", unchecked: "Not checked" }[state];
      return html(
        "button",
        { class: `chip ${state}`, "data-page": key, title, onclick: () => pick(key) },
        `${stepOf(key) + 1}`,
      );
    };
    const captions = new Map([
      ...(index.misses ?? []).flatMap((each) => each.listed),
      ...(index.places ?? []),
      ...[...ops].map(([key, words]) => [key, words.split("\n", 2).join(" ")]),
    ]);
    const entry = (key) =>
      html(
        "button",
        { class: "miss", "data-page": key, onclick: () => pick(key) },
        captions.get(key),
      );
    const passes = this.passes.map(({ name, rules }) =>
      section(
        name,
        [...rules].flatMap(([rule, steps]) =>
          group(index.rules[rule], ruleColour(rule), steps.map(stepKey), chip),
        ),
      ),
    );
    const missed = (index.misses ?? []).flatMap((each) =>
      group(
        each.rule,
        null,
        each.listed.map(([key]) => key),
        entry,
      ),
    );
    const untouched = group("ops", null, [...ops.keys()], entry);
    setChildren(
      this.element,
      html(
        "button",
        { class: "row", "data-page": OVERVIEW, onclick: () => pick(OVERVIEW) },
        icon("program"),
        html("span", { class: "name" }, index.places ? "All places" : "Whole program"),
      ),
      wanted && html("p", { role: "status" }, `${number(wanted.size)} found`),
      passes,
      index.places?.map(([key]) => (!wanted || wanted.has(key)) && entry(key)),
      index.trace &&
        !index.steps &&
        html("p", {}, "No rewrite applied, so the program is unchanged."),
      section("Near misses", missed),
      section("Untouched", untouched),
      index.misses?.length === 0 && html("p", {}, "No near misses."),
      index.notes.length > 0 && [
        html("h3", {}, html("span", { class: "name" }, "Notes")),
        index.notes.map((note) => html("p", {}, note)),
      ],
    );
    this.select(this.current);
  }

  select(key) {
    this.current = key;
    const group = this.groups.find((each) => each.keys.includes(key));
    if (this.opened && this.opened !== group) this.opened.element.open = false;
    this.opened = group;
    group?.open(group.keys.indexOf(key));
    let chosen;
    for (const button of this.element.querySelectorAll("[data-page]")) {
      if (button.dataset.page === key) (chosen = button).setAttribute("aria-current", "true");
      else button.removeAttribute("aria-current");
    }
    if (!chosen) return;
    // scrollIntoView would scroll the notebook around the viewer too.
    const [list, item] = [this.element, chosen].map((element) => element.getBoundingClientRect());
    this.element.scrollTop +=
      Math.min(0, item.top - list.top - 40) + Math.max(0, item.bottom - list.bottom + 20);
  }
}
