// Names come from other people's processes, so they reach the page only as text nodes.
const report = JSON.parse(document.getElementById("data").textContent, (key, value) =>
  typeof value === "string" ? printable(key === "target" ? value.replace(/\s+/g, " ") : value) : value);

// Shows control characters and direction overrides instead of obeying them.
function printable(text) {
  return text.replace(/[\u0000-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g,
    (letter) => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0"));
}

// `spec` is a tag with its classes, as in "p.note".
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.flat().filter((child) => child !== null));
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

function addSection(id, title, note, ...children) {
  const section = element("section", element("h2", title), element("p.note", note), ...children);
  section.id = id;
  document.querySelector("main").append(section);
}

const count = (value) => Math.round(value).toLocaleString("en-US");
const percent = (share) => (100 * share).toFixed(1) + "%";

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; ++unit) value /= step;
  return Number(value.toPrecision(3)) + " " + units[unit];
}

const duration = (ns) => scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const latency = (value) => (report.latency_unit === "ns" ? duration(value) : count(value));
const weight = (value) => (report.measures === "time" ? duration(value) : count(value) + " events");
// What the samples' weights add up to, and what the ranking's shares are of.
const weightName = report.measures === "time" ? "CPU time" : "events";
const rankedByName = report.sort === "latency" ? "latency" : weightName;
