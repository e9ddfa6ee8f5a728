// The slider that runs through the steps, and its buttons.

class Transport {
  constructor(index, { go, move, togglePlay }) {
    this.steps = index.steps;
    const oninput = () => go(this.slider.valueAsNumber - 1);
    this.slider = html("input", {
      type: "range",
      min: 1,
      max: index.steps,
      value: 1,
      "aria-label": "Step",
      oninput,
    });
    this.previous = tool("previous", "Previous step (←)", () => move(-1));
    this.play = tool("play", "Play (space)", togglePlay);
    this.next = tool("next", "Next step (→)", () => move(1));
    this.position = html("span", { class: "position" });
    const track = html("div", { class: "track" }, this.stripes(index), this.slider);
    this.element = html(
      "div",
      { class: "transport", hidden: index.steps ? null : "" },
      this.previous,
      this.play,
      this.next,
      track,
      this.position,
    );
  }

  // The slider's track has the colour of each step's rule.
  stripes(index) {
    const canvas = html("canvas", { width: 1000, height: 1 });
    const context = canvas.getContext("2d");
    const place = (step) => (1000 * (step - 0.5)) / Math.max(1, index.steps - 1);
    let step = 0;
    for (const [, rule, count] of index.runs) {
      context.fillStyle = ruleColour(rule);
      context.fillRect(Math.floor(place(step)), 0, 1000, 1);
      step += count;
    }
    if (index.verdict?.ok === false && index.verdict.step !== null) {
      context.fillStyle = "#dc2626";
      context.fillRect(clamp(place(index.verdict.step + 0.5) - 8, 0, 984), 0, 16, 1);
    }
    return canvas;
  }

  select(step) {
    if (step !== null) this.slider.value = step + 1;
    this.position.textContent = `${step === null ? "–" : number(step + 1)} / ${number(this.steps)}`;
  }

  setPlaying(playing) {
    const label = playing ? "Pause (space)" : "Play (space)";
    fill(this.play, { title: label, "aria-label": label }, [icon(playing ? "pause" : "play")]);
  }
}
