// Reads, recolours and saves the SVG pictures that Python drew.

const DARK_CAST = [-4, -1, 5]; // greys lean to blue, as the dark page does
const BRIGHTEST_TINT = 92; // of 255: light text then has a contrast of over 4.5 to 1
const INK = "#111827";

const channelsOf = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
const hex = (channels) => `#${channels.map((each) => each.toString(16).padStart(2, "0")).join("")}`;

// The dark twin of a colour keeps its hue and mirrors its lightness.
function darkTwin(colour) {
  const channels = channelsOf(colour);
  const [low, high] = [Math.min(...channels), Math.max(...channels)];
  const light = (low + high) / 2;
  const [isGround, isGrey] = [light > 180, high - low <= 12];
  const middle = isGround
    ? 24 + (255 - light) * (isGrey ? 1.5 : 1.1)
    : clamp(278 - light, 110, 236);
  const tint = isGround ? 1.1 : 0.85;
  const twin = channels.map((channel, at) =>
    clamp(Math.round(middle + (channel - light) * tint + (isGrey ? DARK_CAST[at] : 0)), 0, 255),
  );
  return hex(twin);
}

// A fill that stands for a value keeps its hue, and is made dark enough for light text.
function darkTint(colour) {
  const channels = channelsOf(colour);
  const [low, high] = [Math.min(...channels), Math.max(...channels)];
  const strength = 40 + (255 - low) * 0.75; // the paler it was, the nearer to the page
  const tint = channels.map((channel) =>
    high === low ? 1 : 0.3 + (0.7 * (channel - low)) / (high - low),
  );
  const brightness = Math.hypot(0.46 * tint[0], 0.85 * tint[1], 0.27 * tint[2]);
  return hex(
    tint.map((share) => Math.round(share * Math.min(strength, BRIGHTEST_TINT / brightness, 255))),
  );
}

function darken(root) {
  const tints = ".tinted > :is(rect, polygon), text.legend + rect";
  for (const name of ["fill", "stroke"]) {
    for (const element of root.querySelectorAll(`[${name}^="#"]`)) {
      const colour = element.matches(".tinted > text") ? INK : element.getAttribute(name);
      const isTint = name === "fill" && element.matches(tints);
      element.setAttribute(name, (isTint ? darkTint : darkTwin)(colour));
    }
  }
}

function readPicture(text, theme) {
  const root = document.importNode(
    new DOMParser().parseFromString(text, "image/svg+xml").documentElement,
    true,
  );
  if (theme === "dark") darken(root);
  return root;
}

const sizeOf = (picture) => ({
  width: picture.viewBox.baseVal.width,
  height: picture.viewBox.baseVal.height,
});

// The picture under its title, as an SVG file.
function pictureFile(page, theme) {
  const picture = readPicture(page.svg, theme);
  const colour = (light) => (theme === "dark" ? darkTwin(light) : light);
  const pen = document.createElement("canvas").getContext("2d");
  const family = picture.getAttribute("font-family");
  const lines = [
    [page.title, 19, "bold", INK],
    [page.subtitle, 13, "normal", "#4b5563"],
  ].filter(([text]) => text);
  const measure = ([text, size, weight]) => {
    pen.font = `${weight} ${size}px ${family}`;
    return Math.ceil(pen.measureText(text).width) + 40;
  };
  const width = Math.max(sizeOf(picture).width, ...lines.map(measure));
  const top = lines.length && 8 + 22 * lines.length;
  const height = sizeOf(picture).height + top;
  fill(picture, { x: (width - sizeOf(picture).width) / 2, y: top }, [...picture.childNodes]);
  const headings = lines.map(([text, size, weight, ink], row) =>
    svg(
      "text",
      {
        x: width / 2,
        y: 34 + 22 * row,
        "font-size": size,
        "font-weight": weight,
        "text-anchor": "middle",
        fill: colour(ink),
      },
      text,
    ),
  );
  const ground = svg("rect", { width, height, fill: colour("#ffffff") });
  const file = svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, "font-family": family },
    ground,
    picture,
    headings,
  );
  return new Blob([new XMLSerializer().serializeToString(file)], { type: "image/svg+xml" });
}

function download(blob, name) {
  const address = URL.createObjectURL(blob);
  html("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 10000);
}
