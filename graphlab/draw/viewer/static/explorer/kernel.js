// Asks Python, and tells when no answer comes.

const KERNEL_PATIENCE = 2500;

class Kernel {
  // `onWait(true)` is called when an answer is overdue, and `onWait(false)` once all have come.
  constructor(model, onWait) {
    Object.assign(this, { model, onWait, waiting: new Map(), wanted: new Map() });
    this.onReply = ({ id, result, error }) => {
      const asked = this.waiting.get(id); // another view of this widget may have asked
      if (!this.waiting.delete(id)) return;
      clearTimeout(asked.timer);
      if (!this.waiting.size) onWait(false);
      error ? asked.reject(new Error(error)) : asked.resolve(result);
    };
    model.on("msg:custom", this.onReply);
  }

  ask(name, ...parameters) {
    const id = Math.random();
    const timer = setTimeout(() => this.onWait(true), KERNEL_PATIENCE);
    this.model.send({ id, do: name, with: parameters });
    return new Promise((resolve, reject) => this.waiting.set(id, { resolve, reject, timer }));
  }

  // Runs `task` once `delay` has passed and Python is free. A later one on the topic replaces it.
  whenFree(topic, delay, task) {
    this.cancel(topic);
    const start = () =>
      this.waiting.size ? this.whenFree(topic, Math.max(20, delay), task) : task();
    this.wanted.set(topic, setTimeout(start, delay));
  }

  cancel(topic) {
    clearTimeout(this.wanted.get(topic));
  }

  close() {
    for (const topic of this.wanted.keys()) this.cancel(topic);
    this.model.off("msg:custom", this.onReply);
  }
}
