// Runs the viewer as a notebook widget. The kernel makes each page when it is asked for.

const PAGES_KEPT = 200;

function kernelSource(model) {
  const pages = new Map();
  const waiting = new Map();

  model.on("msg:custom", ({ key, page, error }) => {
    if (error && waiting.has(key)) pages.delete(key);
    if (error) waiting.get(key)?.reject(new Error(error));
    else waiting.get(key)?.resolve(page);
    waiting.delete(key);
  });

  return {
    // A new verdict changes the index, and what each page says.
    reset() {
      this.index = model.get("_index");
      for (const key of pages.keys()) if (!waiting.has(key)) pages.delete(key);
      for (const [key, page] of Object.entries(model.get("_opening"))) pages.set(key, page);
    },
    has: (key) => pages.has(key) && !waiting.has(key),
    get(key) {
      if (!pages.has(key)) {
        if (pages.size >= PAGES_KEPT) pages.delete(pages.keys().next().value);
        pages.set(key, new Promise((resolve, reject) => waiting.set(key, { resolve, reject })));
        model.send({ key });
      }
      return pages.get(key);
    },
    shown(key) {
      if (key === model.get("_page")) return;
      model.set("_page", key);
      model.save_changes();
    },
    link: (key) => `trace.view(step=${stepOf(key) ?? "None"})`,
  };
}

function render({ model, el }) {
  const source = kernelSource(model);
  return mountInNotebook({ model, el }, (host) => {
    let viewer;
    const theme = () => source.index.theme ?? hostTheme();
    function start() {
      viewer?.close();
      source.reset();
      viewer = new Viewer(host, model.get("_style"), source, { embedded: true, theme: theme() });
      viewer.show(model.get("_page"));
    }
    start();
    model.on("change:_index", start);
    model.on("change:_page", () => {
      if (model.get("_page") !== viewer.wanted) viewer.show(model.get("_page"));
    });
    return { setTheme: () => viewer.setTheme(theme()), close: () => viewer.close() };
  });
}

export default { render };
