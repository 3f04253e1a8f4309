const frameHeight = 20;
const mostCallersShown = 6;
const leastWidthOfName = 0.02;

// The list has each node before those below it.
function callTree(nodes) {
  const root = { name: "all", kind: "broken", depth: -1, share: 1, samples: report.totals.kept, children: [] };
  const path = [root];
  for (const listed of nodes) {
    const name = listed.kind === "broken" ? "[broken chain]" : listed.name ?? "[unknown]";
    const node = { ...listed, name, parent: path[listed.depth], children: [] };
    node.parent.children.push(node);
    path[listed.depth + 1] = node;
  }
  return root;
}

function frameColour({ name, kind }) {
  const shade = [...name].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) % 997, 0) / 997;
  if (kind === "broken") return "#c5cad3";
  const hue = { user: 18, kernel: 95, object: 195 }[kind];
  return `hsl(${hue + 26 * shade}, ${kind === "kernel" ? 50 : 85}%, ${68 + 8 * shade}%)`;
}

// The frames to draw around `focus`, each with its level and its left edge and width from 0 to 1.
function placeFrames(focus) {
  const callers = [];
  for (let above = focus.parent; above; above = above.parent) callers.unshift(above);
  // A long chain of callers would push the chosen frame out of the window.
  if (callers.length > mostCallersShown) {
    const folded = callers.splice(1, callers.length - mostCallersShown + 1);
    callers.splice(1, 0, { ...folded.at(-1), name: `[${folded.length} more callers]`, kind: "broken", standsFor: folded.at(-1) });
  }
  const placed = callers.map((node, level) => ({ node, level, left: 0, width: 1 }));
  const place = (node, level, left) => {
    const width = node.share / focus.share;
    if (!(width >= 0.001)) return;
    placed.push({ node, level, left, width });
    for (const child of node.children) {
      place(child, level + 1, left);
      left += child.share / focus.share;
    }
  };
  place(focus, callers.length, 0);
  return placed;
}

// Left and right stay on a level, and up and down follow the calls.
function addFrameKeys(frame, { level, left, width }, frames) {
  const onLevel = (wanted) => frames.filter(({ place }) => place.level === wanted);
  const middle = left + width / 2;
  const focusOn = (choose) => () => choose() && focusPart(choose().frame);
  onKeys(frame, {
    ArrowLeft: focusOn(() => onLevel(level).findLast(({ place }) => place.left < left)),
    ArrowRight: focusOn(() => onLevel(level).find(({ place }) => place.left > left)),
    ArrowUp: focusOn(() => onLevel(level - 1).findLast(({ place }) => place.left < middle)),
    ArrowDown: focusOn(() => onLevel(level + 1).find(({ place }) =>
      place.left >= left && place.left + place.width / 2 < left + width)),
    Enter: () => frame.click(), " ": () => frame.click(),
  });
}

// The graph hangs from its root, so its top stays in place whatever its height.
function addFlameGraph(nodes) {
  const root = callTree(nodes);
  const graph = labelledChart(element("div.flames"), "Flame graph");
  const reset = element("button.reset", "Reset the zoom");
  const deeper = element("button.deeper");
  const top = element("div.controls", reset);
  let focus = root;

  // Returns the frame of `focus`.
  const draw = (showsAllLevels) => {
    const placed = placeFrames(focus);
    const levelsOf = (places) => places.reduce((most, { level }) => Math.max(most, level + 1), 0);
    const wideLevels = levelsOf(placed.filter(({ width }) => width >= leastWidthOfName));
    const levels = showsAllLevels || levelsOf(placed) <= wideLevels + 5 ? levelsOf(placed) : wideLevels;
    const frames = [];
    for (const place of placed.filter(({ level }) => level < levels)) {
      const { node, level, left, width } = place;
      const frame = styled(element("div", width >= leastWidthOfName ? node.name : ""), {
        left: 100 * left + "%", width: 100 * width + "%", top: level * frameHeight + "px",
        background: frameColour(node),
      });
      frame.addEventListener("click", () => zoomTo(node.standsFor ?? node));
      addTip(frame, () => [node.name, `${percent(node.share)} of ${rankedByName}, ${count(node.samples)} samples`]);
      addFrameKeys(frame, place, frames);
      frame.tabIndex = node === focus ? 0 : -1;
      frames.push({ frame, place });
    }
    styled(graph, { height: levels * frameHeight + "px" }).replaceChildren(...frames.map(({ frame }) => frame));
    reset.disabled = focus === root;
    deeper.hidden = levels === levelsOf(placed);
    deeper.textContent = `Show ${levelsOf(placed) - levels} deeper levels of narrow frames`;
    return frames.find(({ place }) => place.node === focus)?.frame;
  };
  const zoomTo = (node) => {
    focus = node;
    hideTip();
    const frame = draw(false);
    if (top.getBoundingClientRect().top < 0 || frame.getBoundingClientRect().bottom > innerHeight)
      graph.closest("section").scrollIntoView();
    frame.focus();
  };
  reset.addEventListener("click", () => zoomTo(root));
  deeper.addEventListener("click", () => draw(true).focus({ preventScroll: true }));
  onKeys(graph, { Escape: () => zoomTo(root) });
  draw(false);

  const broken = root.children.find(({ kind }) => kind === "broken");
  addSection("flame-graph", "Call chains",
    `Widths are shares of ${rankedByName}. Callers are above, kernel code is green, and the memory that was ` +
    "touched is blue. A click or Enter zooms to a frame, the arrow keys move, and Escape resets." +
    (broken ? ` ${percent(broken.share)} is under [broken chain], where the outer callers are unknown.` : ""),
    top, graph, element("div.controls", deeper));
}
