// One row for the CPUs of each node, and one column for the memory of each.
function nodeMatrix(pairs) {
  const nodesOf = (key) => [...new Set(pairs.map((pair) => pair[key]))].sort((left, right) => left - right);
  const shareAt = (cpu, memory) => pairs.find((pair) => pair.cpu_node === cpu && pair.memory_node === memory)?.share ?? 0;
  return sortableTable([column("CPUs of node", "code", (cpu) => cpu),
    ...nodesOf("memory_node").map((memory) => column("Memory of node " + memory, "number", (cpu) => shareAt(cpu, memory), percent))],
  nodesOf("cpu_node"));
}

function addNuma() {
  const { numa } = report;
  if (!numa) return;
  const hasLatency = numa.local_latency_mean !== null || numa.remote_latency_mean !== null;
  const firstTouch = (row) => (row.first_touch_node === null ? null : (row.first_touch_inferred ? "likely " : "") +
    `${row.first_touch_function ?? "?"} by ${row.first_touch_thread ?? "?"} on node ${row.first_touch_node}`);
  const list = (title, rows, ...more) => (rows.length === 0 ? null : sortableTable([
    shareColumn, samplesColumn, member("Remote", "number", "remote_share", percent),
    ...(hasLatency ? [member("Local mean", "number", "local_latency_mean", latency),
      member("Remote mean", "number", "remote_latency_mean", latency)] : []),
    member("CPUs on", "code", "cpu_nodes"), member("Memory on", "code", "memory_nodes"),
    column(title, "name", (row) => [row.tid, row.name].filter(Boolean).join(" ") || null), ...more], rows, { firstRows: 6 }));
  const processColumn = member("Process", "name", "process");
  addSection("numa", "NUMA nodes", `${percent(numa.remote_share)} of the samples with a known node go to the memory of another node.`,
    numa.nodes.length > 0 ? nodeMatrix(numa.nodes) : null,
    list("Object", numa.objects, processColumn, column("First touch", "name", firstTouch)),
    list("Type", numa.types), list("Thread", numa.threads, processColumn));
}
