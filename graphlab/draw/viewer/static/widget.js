// Runs the viewer as a notebook widget. The kernel makes each page when it is asked for.

const PAGES_KEPT = 200;

function hostTheme() {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  return jpThemeLight === "false" || vscodeThemeKind === "vscode-dark" ? "dark" : "light";
}

function render({ model, el }) {
  const index = model.get("_index");
  const pages = new Map(Object.entries(model.get("_opening")));
  const waiting = new Map();

  function onReply({ key, page, error }) {
    if (error && waiting.has(key)) pages.delete(key);
    if (error) waiting.get(key)?.reject(new Error(error));
    else waiting.get(key)?.resolve(page);
    waiting.delete(key);
  }

  const source = {
    index,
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
    link: (key) =>
      stepOf(key) === null ? "trace.view(step=None)" : `trace.view(step=${stepOf(key)})`,
  };

  // The attribute keeps Jupyter's own shortcuts, such as "m" and the arrows, out of the viewer.
  const host = html("div", { class: "graphlab-viewer", "data-lm-suppress-shortcuts": "true" });
  host.style.height = `${model.get("height")}px`;
  const viewer = new Viewer(host, model.get("_style"), source, {
    embedded: true,
    theme: index.theme ?? hostTheme(),
  });
  const themeWatcher = new MutationObserver(() => viewer.setTheme(index.theme ?? hostTheme()));
  themeWatcher.observe(document.body, {
    attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"],
  });

  model.on("msg:custom", onReply);
  model.on(
    "change:_page",
    () => model.get("_page") !== viewer.key && viewer.show(model.get("_page")),
  );
  model.on("change:height", () => (host.style.height = `${model.get("height")}px`));
  el.append(host);
  viewer.show(model.get("_page"));
  return () => {
    themeWatcher.disconnect();
    viewer.close();
  };
}

export default { render };
