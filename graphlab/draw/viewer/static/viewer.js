// The viewer itself. It knows nothing of files or kernels: a `source` gives it pages by key.

const OVERVIEW = "program";
const PATIENCE = 400; // milliseconds
const PLAY_INTERVAL = 1400;
const stepKey = (step) => `step-${step + 1}`;
const stepOf = (key) => (/^step-\d+$/.test(key) ? Number(key.slice(5)) - 1 : null);
const parentOf = (key) => key.split("/").slice(0, -1).join("/");
const failedPage = (error) => ({
  page: { title: "This page cannot be shown", subtitle: error.message, panels: [] },
  rule: null,
});

class Viewer {
  // `source` has `index`, `get(key)`, `has(key)` for a page that needs no waiting,
  // `shown(key, passing)` and `link(key)`.
  constructor(host, css, source, { embedded = false, theme }) {
    Object.assign(this, { source, embedded, index: source.index, request: 0, places: new Map() });
    const pick = (key) => this.pick(key);
    this.list = new StepList(this.index, pick);
    this.search = new Search({ source, onResults: () => this.showResults() });
    this.transport = new Transport(this.index, {
      go: (step) => this.pick(stepKey(step), { passing: true }),
      move: (by) => this.move(by),
      togglePlay: () => this.setPlaying(!this.timer),
    });
    this.panels = new Panels({ pick, enlargeRule: () => this.enlargeRule() });
    this.stage = new Stage({
      pick,
      back: (key) => this.pick(key, { returning: true }),
      inspect: (nodes, more) => this.panels.inspect(nodes, more),
      ownsWheel: () => !embedded || this.element.matches(":focus-within"),
    });
    const isSingle = !this.index.trace && !(this.index.places?.length > 1);
    const classes = ["viewer", embedded && "embedded", isSingle && "single"]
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
      { class: classes, tabindex: 0, onkeydown: (event) => onViewerKey(this, event) },
      parts,
    );
    this.element.dataset.theme = theme;
    const root = host.shadowRoot ?? host.attachShadow({ mode: "open" });
    setChildren(root, html("style", {}, css), this.element);
  }

  topBar() {
    const { title, summary, verdict } = this.index;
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
      this.search.count,
      this.search.input,
      tool("link", "Copy a link to this page", () => this.copyLink(), "Link"),
      tool("save", "Save the picture as SVG", () => this.stage.save(this.key), "Save"),
      tool("theme", "Switch between light and dark", () =>
        this.setTheme(this.element.dataset.theme === "dark" ? "light" : "dark"),
      ),
    );
  }

  setTheme(theme) {
    this.element.dataset.theme = theme;
    if (this.page) this.paint(this.stage.place());
  }

  focus() {
    this.element.focus({ preventScroll: true });
  }

  // A choice made by hand, which ends playing.
  async pick(key, options) {
    this.setPlaying(false);
    if (this.list.element.matches(":focus-within")) this.focus();
    this.list.element.classList.remove("open");
    this.search.visit(key);
    if (!key.startsWith(UNTOUCHED)) return this.show(key, options);
    const { place, matches } = await this.search.locate(key);
    await this.show(place);
    if (this.search.current !== key) return;
    this.list.select(key);
    this.stage.mark(matches);
    this.stage.centreOnNextMark();
  }

  // `wanted` is the page last asked for. `key`, the list and the counter follow the picture.
  // A page is `passing` while the slider runs over it. On `returning`, it is where it was left.
  async show(key, { passing = false, returning = false } = {}) {
    const request = ++this.request;
    const isLatest = () => request === this.request;
    Object.assign(this, { wanted: key, isStalled: false });
    this.source.shown(key, passing);
    const patience = setTimeout(() => isLatest() && this.stall(), PATIENCE);
    // While the slider is dragged, only the page that it rests on is worth asking for.
    if (!this.source.has(key)) await this.loading;
    const loaded = isLatest() && (await (this.loading = this.load(key).catch(failedPage)));
    clearTimeout(patience);
    if (!isLatest()) return;
    if (this.stage.page && !this.isEnlarged) this.places.set(this.key, this.stage.place());
    Object.assign(this, loaded, { key, isStalled: false });
    this.element.dataset.page = key;
    this.list.select(key.split("/")[0]);
    this.transport.select(stepOf(key));
    this.stage.warn("");
    this.stage.matches = this.search.matches;
    this.paint(returning ? this.places.get(key) : null);
  }

  stall() {
    const step = stepOf(this.wanted);
    const what = step === null ? "That page" : `Step ${number(step + 1)}`;
    this.isStalled = true;
    this.transport.select(stepOf(this.key ?? ""));
    if (this.embedded)
      this.stage.warn(`Waiting for Python. ${what} needs a kernel that is running and free.`);
  }

  // The rule takes the place of the picture, and "Back" leads to the page that is still selected.
  enlargeRule() {
    this.setPlaying(false);
    if (!this.isEnlarged) this.places.set(this.key, this.stage.place());
    this.isEnlarged = true;
    this.stage.show({ ...this.rule, back: this.key });
  }

  paint(place) {
    const { theme } = this.element.dataset;
    const hadFocus = this.element.matches(":focus-within");
    this.isEnlarged = false;
    this.panels.show(this.page, this.rule, theme);
    this.stage.show({ ...this.page, back: parentOf(this.key) }, theme, place);
    this.source.painted?.(this.page);
    // The focused element may have gone with the old page, and the keys would go with it.
    if (hadFocus && !this.element.matches(":focus-within")) this.focus();
  }

  async load(key) {
    const page = await this.source.get(key);
    return { page, rule: page.rule && (await this.source.get(page.rule)) };
  }

  // Moves through what a search found, or else through the pages of the present kind.
  move(by, options) {
    const from = this.isStalled ? this.key : this.wanted;
    if (this.search.results.length && Math.abs(by) === 1)
      return this.pick(this.search.next(from, by), options);
    const misses = from.startsWith("miss-") && this.index.misses.flatMap((each) => each.listed);
    const keys = (misses || this.index.places)?.map(([key]) => key);
    const key = keys
      ? keys[clamp(keys.indexOf(from) + by, 0, keys.length - 1)]
      : this.index.steps && stepKey(clamp((stepOf(from) ?? -1) + by, 0, this.index.steps - 1));
    if (key && key !== this.wanted) this.pick(key, options);
  }

  setPlaying(playing) {
    clearInterval(this.timer);
    this.timer = null;
    this.transport.setPlaying(playing);
    if (!playing) return;
    const last = this.index.steps - 1;
    if ((stepOf(this.key) ?? last) === last) this.show(stepKey(0));
    this.timer = setInterval(() => {
      if (this.wanted !== this.key) return; // the kernel is busy
      const step = Math.min((stepOf(this.key) ?? -1) + 1, last);
      if (step === last) this.setPlaying(false);
      this.show(stepKey(step), { passing: true });
    }, PLAY_INTERVAL);
  }

  showResults() {
    const { matches, results, ops } = this.search;
    this.stage.mark(matches);
    this.list.filter(matches && new Set(results), ops);
    return this.stage.marked.length;
  }

  // Goes to the next result or, where pages are not searched, to the next node in this picture.
  async findNext(by) {
    await this.search.pending;
    if (this.search.results.length) this.move(by);
    else this.stage.centreOnNextMark();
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

  close() {
    this.request++;
    this.setPlaying(false);
    this.stage.close();
  }
}
