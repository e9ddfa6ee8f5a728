// The search box. It finds steps, near misses, and the ops that no step touched.

const UNTOUCHED = "op-"; // such an op has no page, so its key only stands in the list

class Search {
  // `onResults` gives the number of boxes that it marked in the picture.
  constructor({ source, onResults }) {
    Object.assign(this, { source, onResults, matches: null, results: [], ops: new Map() });
    this.input = html("input", {
      class: "search",
      type: "search",
      placeholder: "Search",
      "aria-label": "Search",
      oninput: () => this.update(),
    });
    this.count = html("span", { class: "hits soft" });
  }

  update() {
    return (this.pending = this.find());
  }

  clear() {
    this.input.value = "";
    this.update();
  }

  async find() {
    const query = this.input.value.trim();
    if (query && !this.source.has("names")) this.count.textContent = "Waiting for Python";
    const { words, names, untouched } = query ? await (this.pages ??= this.load()) : {};
    if (query !== this.input.value.trim()) return;
    Object.assign(this, { matches: query ? matcher(query, names) : null, current: null });
    const ops = (untouched ?? []).filter((text) => this.matches(text));
    this.ops = new Map(ops.map((text, at) => [UNTOUCHED + at, text]));
    const pages = Object.keys(words ?? {}).filter((key) => this.matches(words[key]));
    this.results = [...pages, ...this.ops.keys()];
    const marked = this.onResults();
    this.count.textContent = query && counted(this.results.length || marked, "result");
  }

  async load() {
    const [words, names] = await Promise.all(["words", "names"].map((key) => this.source.get(key)));
    return { words, ...names };
  }

  // The result so many places from this page, in the order of the steps. It wraps around.
  next(key, by) {
    const { results } = this;
    let at = results.indexOf(this.current ?? key);
    if (at < 0 && stepOf(key) !== null) {
      const later = results.findIndex((each) => (stepOf(each) ?? Infinity) > stepOf(key));
      at = (later < 0 ? results.length : later) - (by > 0);
    } else if (at < 0 && by < 0) at = 0;
    return results.at((at + by) % results.length);
  }

  // Notes which result is on show, or that none is.
  visit(key) {
    const at = this.results.indexOf(key);
    this.current = at < 0 ? null : key;
    if (at >= 0) this.count.textContent = `${number(at + 1)} of ${number(this.results.length)}`;
  }

  // The innermost page that holds an untouched op, and the test that finds its box there.
  async locate(key) {
    const [type, name] = this.ops.get(key).split("\n");
    const matches = (text) => text.split("\n").includes(name ?? type);
    for (let place = OVERVIEW; ;) {
      const page = await this.source.get(place);
      const { boxes = [], clusters = {} } =
        page.panels.findLast((panel) =>
          [...panel.boxes, ...Object.values(panel.clusters)].some((box) =>
            matches(wordsOf(page, box)),
          ),
        ) ?? {};
      const holders = [...boxes, ...Object.values(clusters)].filter((box) =>
        matches(wordsOf(page, box)),
      );
      const inner = holders.every((box) => box.opens) && holders[0]?.opens;
      if (!inner || this.source.lacks?.(inner)) return { place, matches };
      place = inner;
    }
  }
}

// A whole name finds only what has that name. Anything else finds what holds each of its words.
function matcher(query, names) {
  const hasLine = (text, line) => `\n${text}\n`.includes(`\n${line}\n`);
  const lower = query.toLowerCase();
  if (hasLine(names, query)) return (text) => hasLine(text, query);
  if (hasLine(names.toLowerCase(), lower)) return (text) => hasLine(text.toLowerCase(), lower);
  const words = lower.split(/\s+/);
  return (text) => words.every((word) => text.toLowerCase().includes(word));
}
