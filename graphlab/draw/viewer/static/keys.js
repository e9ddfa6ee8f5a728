// The viewer's keys. What a button, a panel or the notebook would do with a key comes first.

const SCROLL_KEYS = {
  PageUp: -0.9,
  PageDown: 0.9,
  ArrowUp: -0.2,
  ArrowDown: 0.2,
  Home: -1e6,
  End: 1e6,
};

function searchKeys(viewer) {
  return {
    Enter: () => viewer.findNext(1),
    ArrowDown: () => viewer.findNext(1),
    ArrowUp: () => viewer.findNext(-1),
    Escape: () => {
      viewer.search.clear();
      viewer.focus();
    },
  };
}

function pageKeys(viewer, event) {
  const { stage } = viewer;
  const move = (by) => () => viewer.move(by, { passing: event.repeat });
  return {
    ArrowLeft: move(-1),
    ArrowRight: move(1),
    ArrowUp: move(-1),
    ArrowDown: move(1),
    PageUp: move(-10),
    PageDown: move(10),
    Home: move(-Infinity),
    End: move(Infinity),
    " ": () => viewer.index.steps && viewer.setPlaying(!viewer.timer),
    "/": () => viewer.search.input.focus(),
    "+": () => stage.zoom(ZOOM_STEP),
    "=": () => stage.zoom(ZOOM_STEP),
    "-": () => stage.zoom(1 / ZOOM_STEP),
    Escape: () => stage.page?.back && stage.goBack(),
    0: () => stage.fit(),
    m: () => stage.setMoving(!stage.moving),
  };
}

// The long panel that a key scrolls: the one with the focus, or for a page the one pointed at.
function paneFor(viewer, target, key) {
  const pointedAt = key.startsWith("Page") && viewer.element.querySelector(".pane:hover");
  const pane = Object.hasOwn(SCROLL_KEYS, key) && (target.closest(".pane") || pointedAt);
  return pane && pane.scrollHeight > pane.clientHeight + 1 && pane;
}

function actionFor(viewer, event) {
  const { key } = event;
  const [target] = event.composedPath();
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return null;
  if (key === "Enter" && event.shiftKey) return !viewer.embedded && (() => viewer.findNext(-1));
  if (target === viewer.search.input) return searchKeys(viewer)[key];
  if (key === " " && target.matches("button, summary")) return null;
  if (target === viewer.stage.scrubber && key.startsWith("Arrow")) return null;
  const pane = paneFor(viewer, target, key);
  if (pane) return () => (pane.scrollTop += SCROLL_KEYS[key] * pane.clientHeight);
  return pageKeys(viewer, event)[key];
}

function onViewerKey(viewer, event) {
  const action = actionFor(viewer, event);
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}
