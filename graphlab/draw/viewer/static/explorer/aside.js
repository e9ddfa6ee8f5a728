// The panel beside the program: a rewrite before and after, a near miss, or code to copy.

class Aside {
  constructor({ ownsWheel }) {
    this.stage = new Stage({ ownsWheel, inspect: () => {} });
    this.lines = html("div", { class: "lines" });
    this.text = html("section", { class: "text" });
    this.element = html("aside", { class: "aside" }, this.stage.element, this.lines, this.text);
    this.showHint();
  }

  showPage(page, theme) {
    this.stage.element.hidden = false;
    this.text.hidden = true;
    const line = (text) => html("div", { class: LINE_ROLES[text[0]] ?? "context" }, text);
    setChildren(this.lines, page.text?.map(line)).hidden = !page.text;
    this.stage.show(page, theme);
  }

  showText(title, ...content) {
    this.stage.element.hidden = this.lines.hidden = true;
    setChildren(this.text, html("h2", {}, title), content).hidden = false;
  }

  showHint() {
    this.showText(
      "Choose a rewrite",
      html(
        "p",
        { class: "soft" },
        "Point at a match to see it before and after. Click it to apply it.",
      ),
      html("p", { class: "soft" }, "Shift-click ops in the picture to get a rule for them."),
    );
  }

  showCode(title, code, ...buttons) {
    const block = html("pre", { class: "code" }, code);
    const copy = async ({ target }) => {
      getSelection().selectAllChildren(block); // for a browser that keeps its clipboard from us
      await navigator.clipboard?.writeText(code).then(
        () => (target.textContent = "Copied"),
        () => {},
      );
    };
    const tools = [html("button", { class: "all", onclick: copy }, "Copy"), buttons];
    this.showText(title, block, html("div", { class: "buttons" }, tools));
  }

  setTheme(theme) {
    if (!this.stage.element.hidden) this.stage.show(undefined, theme);
  }
}
