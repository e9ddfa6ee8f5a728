// The list of steps, grouped by pass and rule, and the slider that runs through them.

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
  constructor({ name, colour, keys, button, pick }) {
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
      html("span", { class: "count" }, number(keys.length)),
    ];
    this.element = html(
      "details",
      {},
      html("summary", { class: "row", title: name, onclick }, label),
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

  // Lists only the pages that `wanted` accepts, or all of them if it is null.
  filter(wanted) {
    const { index, pick } = this;
    this.groups = [];
    const group = (name, colour, keys, button) => {
      if (wanted) keys = keys.filter(wanted);
      if (!keys.length) return [];
      this.groups.push(new Group({ name, colour, keys, button, pick }));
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
      const wrong = stepOf(key) === index.verdict?.step;
      const title = wrong ? "The first wrong step" : `Step ${stepOf(key) + 1}`;
      return html(
        "button",
        { class: wrong ? "chip wrong" : "chip", "data-page": key, title, onclick: () => pick(key) },
        `${stepOf(key) + 1}`,
      );
    };
    const misses = new Map((index.misses ?? []).flatMap((each) => each.listed));
    const miss = (key) =>
      html(
        "button",
        { class: "miss", "data-page": key, onclick: () => pick(key) },
        misses.get(key),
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
        miss,
      ),
    );
    setChildren(
      this.element,
      html(
        "button",
        { class: "row", "data-page": OVERVIEW, onclick: () => pick(OVERVIEW) },
        icon("program"),
        html("span", { class: "name" }, "Whole program"),
      ),
      wanted && html("p", { role: "status" }, `${number(this.found().length)} found`),
      passes,
      !index.steps && html("p", {}, "No rewrite applied, so the program is unchanged."),
      section("Near misses", missed),
      index.misses?.length === 0 && html("p", {}, "No near misses."),
      index.notes.length > 0 && [
        html("h3", {}, html("span", { class: "name" }, "Notes")),
        index.notes.map((note) => html("p", {}, note)),
      ],
    );
    this.select(this.current);
  }

  found() {
    return this.groups.flatMap((group) => group.keys);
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

class Transport {
  constructor(index, { go, move, togglePlay }) {
    this.steps = index.steps;
    const oninput = () => go(this.slider.valueAsNumber - 1);
    this.slider = html("input", {
      type: "range",
      min: 1,
      max: index.steps,
      value: 1,
      "aria-label": "Step",
      oninput,
    });
    this.previous = tool("previous", "Previous step (←)", () => move(-1));
    this.play = tool("play", "Play (space)", togglePlay);
    this.next = tool("next", "Next step (→)", () => move(1));
    this.position = html("span", { class: "position" });
    const track = html("div", { class: "track" }, this.stripes(index), this.slider);
    this.element = html(
      "div",
      { class: "transport", hidden: index.steps ? null : "" },
      this.previous,
      this.play,
      this.next,
      track,
      this.position,
    );
  }

  // The slider's track has the colour of each step's rule.
  stripes(index) {
    const canvas = html("canvas", { width: 1000, height: 1 });
    const context = canvas.getContext("2d");
    const place = (step) => (1000 * (step - 0.5)) / Math.max(1, index.steps - 1);
    let step = 0;
    for (const [, rule, count] of index.runs) {
      context.fillStyle = ruleColour(rule);
      context.fillRect(Math.floor(place(step)), 0, 1000, 1);
      step += count;
    }
    if (index.verdict?.ok === false && index.verdict.step !== null) {
      context.fillStyle = "#dc2626";
      context.fillRect(clamp(place(index.verdict.step + 0.5) - 8, 0, 984), 0, 16, 1);
    }
    return canvas;
  }

  select(step) {
    if (step !== null) this.slider.value = step + 1;
    this.position.textContent = `${step === null ? "–" : number(step + 1)} / ${number(this.steps)}`;
  }

  setPlaying(playing) {
    const label = playing ? "Pause (space)" : "Play (space)";
    fill(this.play, { title: label, "aria-label": label }, [icon(playing ? "pause" : "play")]);
  }
}
