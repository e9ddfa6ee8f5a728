// The explorer: it joins the list, the program and the side panel to the session in Python.

const POINT_DELAY = 40; // a mouse that only passes over a match asks for nothing
const SETTLE_DELAY = 250; // clicks in quick succession go before the search for new matches

Object.assign(ICONS, {
  undo: "M5.5 3 2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7H7",
  redo: "M10.5 3l3 3-3 3M13.5 6h-7a3.5 3.5 0 0 0 0 7H9",
  verify: "M3 8.5 6.5 12 13 4.5",
  script: "M5.5 4.5 2 8l3.5 3.5M10.5 4.5 14 8l-3.5 3.5",
});

class Explorer {
  constructor(host, model, theme) {
    const ownsWheel = () => this.element.matches(":focus-within");
    const apply = (match) => this.change("apply", match.key);
    this.kernel = new Kernel(model, (isLate) => this.warn(isLate));
    this.list = new MatchList({
      apply,
      point: (match) => this.point(match, true),
      applyAll: (rule) => this.change("apply_all", rule),
      runPass: (at) => this.change("run_pass", at),
      showMiss: (rule, at) => this.showLater(`miss ${rule} ${at}`, "miss", rule, at),
      findMisses: (rule, then) =>
        this.kernel.whenFree(`misses ${rule}`, this.frame.settled ? 0 : 2 * SETTLE_DELAY, () =>
          this.kernel.ask("misses", rule).then(then, (error) => then([error.message])),
        ),
    });
    this.program = new ProgramStage({
      ownsWheel,
      apply,
      point: (match) => this.point(match),
      select: (ops) => this.cut(ops),
    });
    this.map = new ProgramMap((start) => this.ask("go", start));
    this.aside = new Aside({ ownsWheel });
    this.element = html(
      "div",
      {
        class: "viewer embedded explorer",
        tabindex: 0,
        "data-theme": theme,
        onkeydown: (event) => this.onKey(event),
      },
      [
        this.topBar(),
        this.list.element,
        this.program.element,
        this.map.element,
        this.aside.element,
      ],
    );
    host
      .attachShadow({ mode: "open" })
      .append(html("style", {}, model.get("_style")), this.element);
  }

  topBar() {
    this.summary = html("span", { class: "summary", "aria-live": "polite" });
    this.badge = html("button", { class: "badge", hidden: "", onclick: () => this.showVerdict() });
    this.undo = tool("undo", "Undo (u)", () => this.change("undo"), "Undo");
    this.redo = tool("redo", "Redo (r)", () => this.change("redo"), "Redo");
    return html(
      "header",
      { class: "top" },
      tool("menu", "List of matches", () => this.list.element.classList.toggle("open")),
      this.undo,
      this.redo,
      this.summary,
      this.badge,
      tool("verify", "Verify the steps so far", () => this.verify(), "Verify"),
      tool("script", "Code that repeats the choices", () => this.showScript(), "Script"),
    );
  }

  get theme() {
    return this.element.dataset.theme;
  }

  show(frame) {
    const before = this.frame;
    const hadFocus = this.element.matches(":focus-within");
    this.frame = frame;
    this.flops = frame.flops ?? this.flops;
    setChildren(
      this.summary,
      html("b", {}, frame.ops),
      this.flops && html("span", { class: !frame.flops && "stale" }, ` · ${this.flops}`),
    );
    this.undo.disabled = !frame.choices;
    this.redo.disabled = !frame.redo;
    this.list.show(frame);
    this.map.show(frame);
    this.program.showFrame(frame, this.theme, before);
    this.warn(false);
    this.element.dataset.settled = frame.settled;
    const isNew = before?.version !== frame.version;
    if (isNew) this.startAfresh();
    this.settle(isNew ? SETTLE_DELAY : POINT_DELAY);
    // The focused element may have gone with the old frame, and the keys would go with it.
    if (hadFocus && !this.element.matches(":focus-within"))
      this.element.focus({ preventScroll: true });
  }

  // Python does what is slow a part at a time, while nothing else is asked of it.
  settle(delay) {
    if (this.frame.settled) return this.kernel.cancel("settle");
    this.kernel.whenFree("settle", delay, () =>
      this.kernel.ask("settle").then(() => this.settle(POINT_DELAY)),
    );
  }

  // All that was said of the program before a change is out of date.
  startAfresh() {
    this.badge.hidden = true;
    this.list.select(null);
    this.claimAside(null);
    if (this.frame.choices) this.showLater("last", "last_step");
    else this.aside.showHint();
  }

  warn(isLate) {
    const late = "Waiting for Python: the explorer needs a kernel that is running and free.";
    this.program.warn(isLate ? late : this.frame.notes.join(" "));
  }

  // The answer, or nothing once the reason is on show.
  ask(...request) {
    return this.kernel.ask(...request).catch((error) => this.program.say(error.message));
  }

  change(...request) {
    this.kernel.cancel("aside");
    this.kernel.cancel("reveal");
    this.topic = null;
    // A button that becomes disabled would take the keys with it.
    if (!this.list.element.matches(":focus-within")) this.element.focus({ preventScroll: true });
    this.ask(...request);
  }

  // Gives a test of whether the side panel is still wanted for this topic.
  claimAside(topic) {
    const claim = (this.claim = {});
    this.topic = topic;
    this.kernel.cancel("aside");
    return () => this.claim === claim;
  }

  showLater(topic, ...request) {
    if (topic === this.topic) return;
    const isWanted = this.claimAside(topic);
    this.kernel.whenFree("aside", POINT_DELAY, async () => {
      const failed = (error) => ({ title: "Nothing to show", subtitle: error.message, panels: [] });
      const page = await this.kernel.ask(...request).catch(failed);
      if (page && isWanted()) this.aside.showPage(page, this.theme);
    });
  }

  point(match, travels) {
    if (match.key === this.topic) return;
    this.list.select(match.key);
    this.program.pointAt(match.ops);
    this.showLater(match.key, "preview", match.key);
    this.kernel.cancel("reveal");
    if (travels && !this.program.reveal())
      this.kernel.whenFree("reveal", SETTLE_DELAY, () => this.ask("reveal", match.key));
  }

  async cut(ops) {
    const isWanted = this.claimAside("cut");
    if (!ops.length) return this.aside.showHint();
    const code = await this.kernel.ask("cut", ops).catch((error) => `# ${error.message}`);
    const clear = html(
      "button",
      { class: "all", onclick: () => this.clearSelection() },
      "Clear the selection",
    );
    if (isWanted())
      this.aside.showCode(`A rule for ${counted(ops.length, "selected op")}`, code, clear);
  }

  clearSelection() {
    this.program.clearSelection();
    this.cut([]);
    this.element.focus({ preventScroll: true });
  }

  async showScript() {
    const isWanted = this.claimAside("script");
    const code = await this.ask("script");
    if (code && isWanted()) this.aside.showCode("Code that repeats the choices", code);
  }

  async verify() {
    const { version } = this.frame;
    this.verdict = null;
    fill(this.badge, { class: "badge" }, ["Verifying…"]).hidden = false;
    const verdict = await this.kernel
      .ask("verify")
      .catch((error) => ({ ok: null, text: error.message }));
    if (version !== this.frame.version) return;
    const [tone, sign] = { true: ["good", "✓"], false: ["bad", "✗"], null: ["", "?"] }[verdict.ok];
    fill(this.badge, { class: `badge ${tone}`, title: verdict.text }, [`${sign} ${verdict.text}`]);
    this.verdict = verdict;
    if (!verdict.ok) this.showVerdict();
  }

  showVerdict() {
    if (!this.verdict) return;
    this.claimAside("verdict");
    if (this.verdict.page) this.aside.showPage(this.verdict.page, this.theme);
    else this.aside.showText("The verdict", html("p", {}, this.verdict.text));
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = {
      u: () => this.undo.click(),
      r: () => this.redo.click(),
      Escape: () => this.clearSelection(),
      "+": () => this.program.zoom(ZOOM_STEP),
      "-": () => this.program.zoom(1 / ZOOM_STEP),
      0: () => this.program.fit(),
    }[event.key];
    action?.();
  }

  setTheme(theme) {
    this.element.dataset.theme = theme;
    this.program.showFrame(this.frame, theme, this.frame);
    this.aside.setTheme(theme);
  }

  close() {
    for (const part of [this.kernel, this.program, this.aside.stage]) part.close();
  }
}

function render({ model, el }) {
  return mountInNotebook({ model, el }, (host, theme) => {
    const explorer = new Explorer(host, model, theme);
    model.on("change:_frame", () => explorer.show(model.get("_frame")));
    explorer.show(model.get("_frame"));
    return explorer;
  });
}

export default { render };
