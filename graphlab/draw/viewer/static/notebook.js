// What any widget needs from the notebook around it: a place, the theme, and a share of the keys.

function hostTheme() {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  return jpThemeLight === "false" || vscodeThemeKind === "vscode-dark" ? "dark" : "light";
}

// Jupyter keeps running a cell and saving. Its plain keys, such as "m" and "d d", would harm.
function isForJupyter(event) {
  const isCommand = event.ctrlKey || event.metaKey;
  if (event.key === "Enter") return isCommand || event.shiftKey || event.altKey;
  return isCommand && (event.key === "s" || !event.composedPath()[0].matches("input, textarea"));
}

// `start(host, theme)` gives an object with `setTheme` and `close`. Returns what ends it.
function mountInNotebook({ model, el }, start) {
  const host = html("div", { class: "graphlab-viewer" });
  const resize = () => (host.style.height = `${model.get("height")}px`);
  const shareKeys = (event) =>
    event.target === host &&
    host.toggleAttribute("data-lm-suppress-shortcuts", !isForJupyter(event));
  resize();
  el.append(host);
  const app = start(host, hostTheme());
  const themeWatcher = new MutationObserver(() => app.setTheme(hostTheme()));
  themeWatcher.observe(document.body, {
    attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"],
  });
  model.on("change:height", resize);
  addEventListener("keydown", shareKeys, true); // before Jupyter's own listener
  return () => {
    removeEventListener("keydown", shareKeys, true);
    themeWatcher.disconnect();
    app.close();
  };
}
