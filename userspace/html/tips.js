// How a chart is read: with a tip that follows the pointer, or the keyboard's focus.
const tipBox = document.getElementById("tip");
const tipTexts = new WeakMap();
let tipOwner = null;

function hideTip() {
  tipBox.hidden = true;
  tipOwner = null;
}

// Without a `pointer`, the tip describes the middle of `target` and lies below it.
function showTip(target, pointer = null) {
  const box = target.getBoundingClientRect();
  const at = pointer ??
    { clientX: box.left, clientY: box.bottom - 8, offsetX: box.width / 2, offsetY: box.height / 2, target };
  tipBox.textContent = tipTexts.get(target)(at).join("\n");
  tipBox.hidden = false;
  tipOwner = target;
  styled(tipBox, { left: 0 });
  const fitsBelow = at.clientY + 18 + tipBox.offsetHeight <= innerHeight;
  styled(tipBox, {
    left: Math.max(0, Math.min(at.clientX + 14, innerWidth - tipBox.offsetWidth - 24)) + "px",
    top: Math.max(0, fitsBelow ? at.clientY + 14 : (pointer?.clientY ?? box.top) - tipBox.offsetHeight - 6) + "px",
  });
}

// `describe(event)` gives the lines to show beside the pointer. Tab reaches `target`, and shows them too.
function addTip(target, describe) {
  tipTexts.set(target, describe);
  target.tabIndex = 0;
  target.addEventListener("mousemove", (event) => showTip(target, event));
  target.addEventListener("focus", () => target.matches(":focus-visible") && showTip(target));
  for (const leaving of ["mouseleave", "blur"]) target.addEventListener(leaving, () => tipOwner === target && hideTip());
}

// The page scrolls to what the keyboard reaches, so such a tip goes along while its owner is in view.
addEventListener("scroll", () => {
  const box = tipOwner?.matches(":focus-visible") && tipOwner.getBoundingClientRect();
  if (box && box.bottom > 0 && box.top < innerHeight) showTip(tipOwner);
  else hideTip();
}, { capture: true });
addEventListener("keydown", ({ key }) => key === "Escape" && hideTip());

// `actions` has a function for each key's name. Keys with a modifier stay the browser's.
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    actions[event.key]();
  });
}

function labelledChart(chart, label) {
  chart.setAttribute("role", "group");
  chart.setAttribute("aria-label", label);
  return chart;
}

// Moves the focus to `part`, and makes it the one part of its chart at which Tab stops.
function focusPart(part) {
  for (const other of part.parentNode.children) other.tabIndex = other === part ? 0 : -1;
  part.focus();
}

// Makes a row of parts with tips one stop of Tab, within which the left and right arrows move.
function chartOfParts(chart, label) {
  [...chart.children].forEach((part, index) => {
    part.tabIndex = index === 0 ? 0 : -1;
    onKeys(part, {
      ArrowLeft: () => focusPart(part.previousElementSibling ?? part),
      ArrowRight: () => focusPart(part.nextElementSibling ?? part),
    });
  });
  return labelledChart(chart, label);
}
