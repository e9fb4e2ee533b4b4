// Show the counts at the slider's stop. The page holds each class's true and false positives at every stop.

const { stops, start, classes } = JSON.parse(document.getElementById("counts-by-stop").textContent);
const slider = document.getElementById("slider");
const reset = document.getElementById("reset");
const scope = document.getElementById("scope");
const classTable = document.getElementById("class-table");
const classRows = [...classTable.tBodies[0].rows];
const liveTitles = [...classTable.querySelectorAll("th[data-live]")];
let stop = start;

function countsAt(place, some) {
  const total = (count) => some.reduce((sum, each) => sum + count(each), 0);
  const ratio = (part, whole) => (whole ? part / whole : null);
  const tp = total((each) => each.tp[place]);
  const fp = total((each) => each.fp[place]);
  const references = total((each) => each.references);
  const rates = { precision: ratio(tp, tp + fp), recall: ratio(tp, references), f1: ratio(2 * tp, tp + fp + references) };
  return { tp, fp, fn: references - tp, ...rates };
}

// A rate that lies exactly between two thousandths goes to the even one, as in Python.
function rateText(rate) {
  if (rate === null) return "\u2013";
  return ((rate * 16) % 2 === 1 ? Math.round(rate * 500) / 500 : rate).toFixed(3);
}

const wholeNumber = new Intl.NumberFormat("en-US").format;

function shown(counts, name) {
  return ["tp", "fp", "fn"].includes(name) ? wholeNumber(counts[name]) : rateText(counts[name]);
}

function chosenClasses() {
  return scope.value === "" ? classes : [classes[scope.value]];
}

function showCounts() {
  const text = stops[stop] ?? "by class";
  document.querySelector(".control output").textContent = text;
  slider.setAttribute("aria-valuetext", text);
  reset.disabled = stop === start;
  const overall = countsAt(stop, chosenClasses());
  for (const cell of document.querySelectorAll("#counts [data-live]")) cell.textContent = shown(overall, cell.dataset.live);
  classRows.forEach((row, place) => {
    const counts = countsAt(stop, [classes[place]]);
    for (const title of liveTitles) row.cells[title.cellIndex].textContent = shown(counts, title.dataset.live);
  });
  const marker = Number.isFinite(Number(text)) ? Number(text) : null;
  specifications.sweep.params[0].value = marker; // For the next time that it is drawn.
  views.sweep?.signal("marker", marker).runAsync();
}

function showCurves() {
  const rows = stops.map((threshold, place) => {
    const counts = countsAt(place, chosenClasses());
    const texts = ["precision", "recall", "f1"].map((name) => [`${name}_text`, shown(counts, name)]);
    return { threshold: Number(threshold), ...counts, ...Object.fromEntries(texts) };
  });
  specifications.sweep.data = { values: rows.filter((row) => Number.isFinite(row.threshold)) };
  redraw("sweep");
}

function moveTo(place) {
  stop = place;
  slider.value = place < stops.length ? place : stops.length / 2;
  showCounts();
}

slider.addEventListener("input", () => moveTo(slider.valueAsNumber));
slider.addEventListener("change", () => sortRows(classTable));
reset.addEventListener("click", () => {
  moveTo(start);
  sortRows(classTable);
});
scope.addEventListener("change", () => {
  showCounts();
  showCurves();
});
moveTo(start);
