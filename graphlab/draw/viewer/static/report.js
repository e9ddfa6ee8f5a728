// Runs the viewer in a file of its own. The pages are in the file, in gzipped chunks.

function startReport() {
  const { index, css, homes, chunks } = JSON.parse(
    document.getElementById("graphlab-data").textContent,
  );
  const opened = new Map();

  function inflate(chunk) {
    const bytes = Uint8Array.from(atob(chunk), (character) => character.charCodeAt(0));
    return new Response(
      new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
    ).json();
  }

  const linked = () =>
    Object.hasOwn(homes, location.hash.slice(1)) ? location.hash.slice(1) : index.first;
  let addressTimer;
  const source = {
    index,
    async get(key) {
      if (!Object.hasOwn(homes, key))
        throw new Error(
          "To stay small, this file does not hold it. Write the file with unfold=None, or use trace.view() in a notebook.",
        );
      if (!opened.has(homes[key])) opened.set(homes[key], inflate(chunks[homes[key]]));
      return (await opened.get(homes[key]))[key];
    },
    shown(key) {
      // Browsers refuse a page that changes its address many times a second.
      clearTimeout(addressTimer);
      const address = location.href; // if it changes meanwhile, the reader has followed a link
      const update = () =>
        location.href === address &&
        key !== linked() &&
        history.replaceState(null, "", this.link(key));
      addressTimer = setTimeout(update, 60);
    },
    link: (key) => `${location.href.split("#")[0]}#${key}`,
  };

  const dark = matchMedia("(prefers-color-scheme: dark)");
  const theme = () => index.theme ?? (dark.matches ? "dark" : "light");
  const viewer = new Viewer(document.getElementById("graphlab"), css, source, { theme: theme() });
  dark.addEventListener("change", () => viewer.setTheme(theme()));
  addEventListener("hashchange", () => viewer.pick(linked()));
  // The viewer is the whole page, so it takes the keys even when nothing has the focus.
  addEventListener("keydown", (event) => viewer.onKey(event));
  viewer.show(linked());
}

startReport();
