const frameHeight = 20;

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

function addFlameGraph(nodes) {
  const graph = element("div.flames");
  const zoomTo = (focus) => {
    const frames = [];
    let top = 0;
    const add = (node, left, width) => {
      const bottom = (node.depth + 1) * frameHeight;
      const frame = styled(element("div", width > 0.02 ? node.name : ""), {
        left: 100 * left + "%", width: 100 * width + "%", bottom: bottom + "px", background: frameColour(node),
      });
      frame.addEventListener("click", () => zoomTo(node));
      addTip(frame, () => [node.name, `${percent(node.share)}, ${count(node.samples)} samples`]);
      frames.push(frame);
      top = Math.max(top, bottom + frameHeight);
    };
    const addWithChildren = (node, left) => {
      const width = node.share / focus.share;
      if (!(width >= 0.001)) return;
      add(node, left, width);
      for (const child of node.children) {
        addWithChildren(child, left);
        left += child.share / focus.share;
      }
    };
    for (let above = focus.parent; above; above = above.parent) add(above, 0, 1);
    addWithChildren(focus, 0);
    styled(graph, { height: top + "px" }).replaceChildren(...frames);
  };
  zoomTo(callTree(nodes));
  addSection("flame-graph", "Call chains",
    "Callers are below, kernel code is green, and the memory that was touched is blue. Click a " +
    "frame to zoom.", graph);
}
