// Runs the viewer in a file of its own. The pages are in the file, in gzipped chunks.

function startReport() {
  const { index, css, homes, chunks } = JSON.parse(
    document.getElementById("graphlab-data").textContent,
  );
  const opened = new Map();

  // A chunk is its pages as JSON, and then each one's SVG after a NUL.
  async function inflate(chunk) {
    const bytes = Uint8Array.from(atob(chunk), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    const [json, ...pictures] = (await new Response(stream).text()).split("\0");
    const pages = JSON.parse(json);
    for (const page of Object.values(pages)) if ("svg" in page) page.svg = pictures.shift();
    return pages;
  }

  const holds = (key) => Object.hasOwn(homes, key);
  const isPage = (key) =>
    key.startsWith(`${OVERVIEW}/`) || (holds(key) && !/^(words|names)$/.test(key));
  const linked = () => (isPage(location.hash.slice(1)) ? location.hash.slice(1) : index.first);
  let addressTimer;
  const source = {
    index,
    has: () => true,
    lacks: (key) => !holds(key),
    async get(key) {
      if (!holds(key))
        throw new Error(
          "To stay small, this file does not hold it. Write the file with unfold=None, or use trace.view() in a notebook.",
        );
      if (!opened.has(homes[key])) opened.set(homes[key], inflate(chunks[homes[key]]));
      return (await opened.get(homes[key]))[key];
    },
    shown(key, passing) {
      clearTimeout(addressTimer);
      const update = () => key !== linked() && history.pushState(null, "", this.link(key));
      // Back should not retrace a drag, and browsers refuse many changes of address a second.
      if (passing) addressTimer = setTimeout(update, 300);
      else update();
    },
    painted: (page) => (document.title = `${index.title} · ${page.title}`),
    link: (key) => `${location.href.split("#")[0]}#${key}`,
  };

  const dark = matchMedia("(prefers-color-scheme: dark)");
  const theme = () => index.theme ?? (dark.matches ? "dark" : "light");
  const viewer = new Viewer(document.getElementById("graphlab"), css, source, { theme: theme() });
  dark.addEventListener("change", () => viewer.setTheme(theme()));

  async function follow() {
    const asked = location.hash.slice(1);
    await viewer.pick(linked(), { returning: true });
    if (!asked || isPage(asked)) return;
    const missing =
      stepOf(asked) === null ? `page "${asked}"` : `step ${number(stepOf(asked) + 1)}`;
    viewer.stage.warn(`There is no ${missing}: this report has ${counted(index.steps, "step")}.`);
  }

  addEventListener("hashchange", follow);
  // The viewer is the whole page, so it takes the keys even when nothing has the focus.
  addEventListener("keydown", (event) => onViewerKey(viewer, event));
  follow();
}

startReport();
