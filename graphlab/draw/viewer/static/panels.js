// The text diff, the rule and the clicked node. Where there is no room for all three, they are tabs.

const LINE_ROLES = { "-": "removed", "+": "added", "~": "changed" };
const TABS = { text: "Text", rule: "Rule", node: "Node" };

class Panels {
  constructor({ pick, enlargeRule }) {
    Object.assign(this, { pick, enlargeRule });
    this.tabs = {};
    this.panels = {};
    for (const [name, label] of Object.entries(TABS)) {
      this.tabs[name] = html("button", { role: "tab", onclick: () => this.open(name) }, label);
      this.panels[name] = html("section", {
        class: `pane ${name}-panel`,
        "aria-label": label,
        tabindex: 0,
      });
    }
    this.elements = [
      html("div", { class: "tabs", role: "tablist" }, Object.values(this.tabs)),
      Object.values(this.panels),
      this.divider(),
    ];
    this.wanted = "text";
  }

  // Dragging it, or an arrow key on it, sets the height of the panel below the picture.
  divider() {
    const grow = (by) => {
      const viewer = divider.closest(".viewer");
      const pane = [this.panels.text, ...Object.values(this.panels)].find(
        (each) => each.offsetHeight,
      );
      const height = clamp(pane.offsetHeight + by, 40, viewer.clientHeight - 260);
      viewer.style.setProperty("--pane-height", `${height}px`);
    };
    const divider = html("div", {
      class: "divider",
      role: "separator",
      tabindex: 0,
      title: "Drag to resize the panel",
      onpointerdown: (event) => divider.setPointerCapture(event.pointerId),
      onpointermove: (event) =>
        divider.hasPointerCapture(event.pointerId) &&
        grow(divider.getBoundingClientRect().top + 3 - event.clientY),
      onkeydown: (event) => {
        const by = { ArrowUp: 40, ArrowDown: -40 }[event.key];
        if (!by) return;
        event.preventDefault();
        grow(by);
      },
    });
    return divider;
  }

  open(wanted) {
    this.wanted = wanted;
    const shown = [wanted, ...Object.keys(TABS)].find((name) => !this.panels[name].hidden);
    for (const name of Object.keys(TABS)) {
      this.tabs[name].setAttribute("aria-selected", name === shown);
      this.panels[name].classList.toggle("active", name === shown);
    }
  }

  put(name, heading, ...content) {
    this.panels[name].hidden = this.tabs[name].hidden = !heading;
    setChildren(this.panels[name], html("h3", {}, heading), content).scrollTo(0, 0);
  }

  show(page, rule, theme) {
    const lines = (page.text ?? []).map((line) =>
      html("div", { class: LINE_ROLES[line[0]] ?? "context" }, line),
    );
    this.put("text", lines.length > 0 && "Text diff", html("div", { class: "lines" }, lines));
    if (rule !== this.rule || theme !== this.theme || !rule)
      this.put("rule", rule && "Rule", rule && this.ruleParts(rule, theme));
    Object.assign(this, { rule, theme });
    this.put("node", null);
    this.open(this.wanted);
  }

  ruleParts(rule, theme) {
    const sides = rule.sketches.map(([title, text]) =>
      html("span", {}, title, readPicture(text, theme)),
    );
    const sketch = html(
      "button",
      { class: "sketch", title: "Show the rule large", onclick: this.enlargeRule },
      sides,
    );
    const code = rule.code.map(([role, text]) =>
      html(
        "details",
        {},
        html("summary", { class: "jump" }, `${role}, in Python`),
        html("p", { class: "code" }, text),
      ),
    );
    return [
      html("h2", {}, rule.title),
      rule.description && html("p", { class: "soft" }, rule.description),
      sketch,
      code,
    ];
  }

  inspect(nodes, more) {
    if (!nodes.length) {
      this.put("node", null);
      return this.open(this.wanted);
    }
    this.put(
      "node",
      "Node",
      nodes.map((node) => this.nodeParts(node)),
      more && html("p", { class: "soft" }, `… and ${number(more)} more`),
    );
    this.open("node");
  }

  nodeParts(node) {
    const row = ([name, value]) => [html("dt", {}, name), html("dd", {}, value)];
    const [own, ...tables] = node.tables.map(([heading, rows]) =>
      html("div", {}, heading && html("h3", {}, heading), html("dl", {}, rows.map(row))),
    );
    const entry = ([text, key]) =>
      key
        ? html("button", { class: "jump", onclick: () => this.pick(key) }, text)
        : html("p", {}, text);
    return [
      html("h2", {}, node.title, node.role && html("span", { class: node.role }, node.role)),
      html(
        "div",
        { class: "facts" },
        own,
        node.ancestry &&
          html("div", { class: "ancestry" }, html("h3", {}, "Ancestry"), node.ancestry.map(entry)),
        tables,
      ),
    ];
  }
}
