// The viewer itself. It knows nothing of files or kernels: a `source` gives it pages by key.

const OVERVIEW = "program";
const PATIENCE = 2500;
const PHONE_WIDTH = 520; // too narrow for two pictures side by side
const PLAY_INTERVAL = 1400;
const stepKey = (step) => `step-${step + 1}`;
const stepOf = (key) => (/^step-\d+$/.test(key) ? Number(key.slice(5)) - 1 : null);
const parentOf = (key) => key.split("/").slice(0, -1).join("/");

class Viewer {
  // `source` has `index`, `get(key)`, `shown(key)` and `link(key)`.
  constructor(host, css, source, { embedded = false, theme }) {
    Object.assign(this, { source, index: source.index, request: 0 });
    const pick = (key) => this.pick(key);
    this.list = new StepList(this.index, pick);
    this.transport = new Transport(this.index, {
      go: (step) => pick(stepKey(step)),
      move: (by) => this.move(by),
      togglePlay: () => this.setPlaying(!this.timer),
    });
    this.panels = new Panels({ pick, enlargeRule: () => this.enlargeRule() });
    this.stage = new Stage({
      pick,
      inspect: (nodes, more) => this.panels.inspect(nodes, more),
      ownsWheel: () => !embedded || this.element.matches(":focus-within"),
    });
    const classes = ["viewer", embedded && "embedded", !this.index.trace && "single"]
      .filter(Boolean)
      .join(" ");
    const parts = [
      this.topBar(),
      this.list.element,
      this.stage.element,
      this.transport.element,
      this.panels.elements,
    ];
    this.element = html(
      "div",
      { class: classes, tabindex: 0, onkeydown: (event) => this.onKey(event) },
      parts,
    );
    this.element.dataset.theme = theme;
    host.attachShadow({ mode: "open" }).append(html("style", {}, css), this.element);
    this.stage.moving = host.clientWidth > 0 && host.clientWidth < PHONE_WIDTH;
  }

  topBar() {
    const { title, summary, verdict } = this.index;
    this.search = html("input", {
      class: "search",
      type: "search",
      placeholder: "Search",
      "aria-label": "Search",
      oninput: () => (this.searching = this.find()),
    });
    const [tone, sign] = { true: ["good", "✓"], false: ["bad", "✗"], null: ["", "?"] }[
      verdict?.ok ?? null
    ];
    const showVerdict = () =>
      verdict.step === null ? this.stage.say(verdict.text) : this.pick(stepKey(verdict.step));
    return html(
      "header",
      { class: "top" },
      tool("menu", "List of steps", () => this.list.element.classList.toggle("open")),
      html("h1", {}, title),
      html("span", { class: "summary" }, summary),
      verdict &&
        html(
          "button",
          { class: `badge ${tone}`, title: verdict.text, onclick: showVerdict },
          `${sign} ${verdict.text}`,
        ),
      this.search,
      tool("link", "Copy a link to this page", () => this.copyLink(), "Link"),
      tool("save", "Save the picture as SVG", () => this.stage.save(this.key), "Save"),
      tool("theme", "Switch between light and dark", () =>
        this.setTheme(this.element.dataset.theme === "dark" ? "light" : "dark"),
      ),
    );
  }

  setTheme(theme) {
    this.element.dataset.theme = theme;
    if (this.page) this.paint();
  }

  // A choice made by hand, which ends playing.
  pick(key) {
    this.setPlaying(false);
    if (this.list.element.matches(":focus-within")) this.element.focus({ preventScroll: true });
    this.list.element.classList.remove("open");
    return this.show(key);
  }

  async show(key) {
    const request = ++this.request;
    this.key = key;
    this.list.select(key.split("/")[0]);
    this.transport.select(stepOf(key));
    this.source.shown(key);
    // While the slider is dragged, only the page that it rests on is worth asking for.
    await this.loading;
    if (request !== this.request) return;
    this.loading = this.load(key).catch((error) => ({
      page: { title: "This page cannot be shown", subtitle: error.message, panels: [] },
    }));
    const patience = setTimeout(
      () =>
        this.stage.say("Waiting for Python: this page needs a kernel that is running and free."),
      PATIENCE,
    );
    const { page, rule } = await this.loading;
    clearTimeout(patience);
    if (request !== this.request) return;
    Object.assign(this, { page, rule });
    this.element.dataset.page = key;
    this.paint();
  }

  // The rule takes the place of the picture, and "Back" leads to the page that is still selected.
  enlargeRule() {
    this.setPlaying(false);
    this.stage.show({ ...this.rule, back: this.key });
  }

  paint() {
    const { theme } = this.element.dataset;
    const hadFocus = this.element.matches(":focus-within");
    this.panels.show(this.page, this.rule, theme);
    this.stage.show({ ...this.page, back: parentOf(this.element.dataset.page) }, theme);
    // The focused element may have gone with the old page, and the keys would go with it.
    if (hadFocus && !this.element.matches(":focus-within"))
      this.element.focus({ preventScroll: true });
  }

  async load(key) {
    const page = await this.source.get(key);
    return { page, rule: page.rule && (await this.source.get(page.rule)) };
  }

  move(by) {
    const step = stepOf(this.key);
    if (this.key.startsWith("miss-")) {
      const misses = this.list.found().filter((key) => key.startsWith("miss-"));
      if (misses.length)
        this.pick(misses[clamp(misses.indexOf(this.key) + by, 0, misses.length - 1)]);
    } else if (this.index.steps) {
      const key = stepKey(clamp((step ?? -1) + by, 0, this.index.steps - 1));
      if (key !== this.key) this.pick(key);
    }
  }

  setPlaying(playing) {
    clearInterval(this.timer);
    this.timer = null;
    this.transport.setPlaying(playing);
    if (!playing) return;
    const last = this.index.steps - 1;
    if ((stepOf(this.key) ?? last) === last) this.show(stepKey(0));
    this.timer = setInterval(() => {
      if (this.element.dataset.page !== this.key) return; // the kernel is busy
      const step = Math.min((stepOf(this.key) ?? -1) + 1, last);
      if (step === last) this.setPlaying(false);
      this.show(stepKey(step));
    }, PLAY_INTERVAL);
  }

  // Whether a text holds every word of the search; null while the box is empty.
  matcher() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    return words.length ? (text) => words.every((word) => text.toLowerCase().includes(word)) : null;
  }

  async find() {
    this.stage.mark(this.matcher());
    const words = await this.source.get("words");
    const matches = this.matcher();
    this.list.filter(matches && ((key) => matches(words[key])));
  }

  // Goes to the next step that the search found, or else to the next node in this picture.
  async findNext() {
    await this.searching;
    const found = this.list.found();
    const stays = !found.length || this.key.startsWith(OVERVIEW);
    if (!this.matcher() || (stays && this.stage.centreOnNextMark()) || !found.length) return;
    this.setPlaying(false);
    this.show(found[(found.indexOf(this.key) + 1) % found.length]);
  }

  async copyLink() {
    const link = this.source.link(this.key);
    try {
      await navigator.clipboard.writeText(link);
      this.stage.say(`Copied: ${link}`);
    } catch {
      this.stage.say(link); // the browser keeps its clipboard from this page
    }
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const leaveSearch = () => {
      this.search.value = "";
      this.find();
      this.element.focus({ preventScroll: true });
    };
    const inSearch = { Enter: () => this.findNext(), Escape: leaveSearch };
    const elsewhere = {
      ArrowLeft: () => this.move(-1),
      ArrowRight: () => this.move(1),
      ArrowUp: () => this.move(-1),
      ArrowDown: () => this.move(1),
      PageUp: () => this.move(-10),
      PageDown: () => this.move(10),
      Home: () => this.move(-Infinity),
      End: () => this.move(Infinity),
      " ": () => this.index.steps && this.setPlaying(!this.timer),
      "/": () => this.search.focus(),
      "+": () => this.stage.camera.zoom(ZOOM_STEP),
      "=": () => this.stage.camera.zoom(ZOOM_STEP),
      "-": () => this.stage.camera.zoom(1 / ZOOM_STEP),
      Escape: () => this.stage.page?.back && this.pick(this.stage.page.back),
      0: () => this.stage.camera.fit(),
      m: () => this.stage.setMoving(!this.stage.moving),
    };
    const action = (event.target === this.search ? inSearch : elsewhere)[event.key];
    event.stopPropagation();
    if (!action || (event.target === this.stage.scrubber && event.key.startsWith("Arrow"))) return;
    event.preventDefault();
    action();
  }

  close() {
    this.setPlaying(false);
    this.stage.close();
  }
}
